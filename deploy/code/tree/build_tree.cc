#include "deploy/code/tree/build_tree.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/code/tree/host_links.h"
#include "deploy/code/tree/tree_files.h"

namespace muster {
namespace {

constexpr int kTreeIndexVersion = 1;

std::string KeyOfPart(const Snapshot::Part& part) {
  return absl::StrJoin(part.block_digests(), "");
}

}  // namespace

TreeIndex ReadTreeIndex(const TreePlace& place) {
  const absl::StatusOr<std::string> bytes = ReadFile(place.index());
  TreeIndex index;
  const bool valid =
      bytes.ok() && index.ParseFromString(*bytes) && index.version() == kTreeIndexVersion;
  return valid ? index : TreeIndex();
}

absl::StatusOr<TreeIndex> PruneTree(const TreePlace& place, const TreeIndex& index,
                                    const SweptTree& swept, const Snapshot& snapshot) {
  absl::flat_hash_set<std::string> wanted;
  for (const Snapshot::Part& part : snapshot.parts()) wanted.insert(KeyOfPart(part));
  const auto is_intact = [&](const auto& file) { return swept.intact_files.contains(file.path()); };
  TreeIndex kept;
  PathSet kept_directories = {"", ".."};
  PathSet changed_directories;
  for (const TreeIndex::Part& part : index.parts()) {
    const bool keep = wanted.contains(part.key()) && std::ranges::all_of(part.files(), is_intact);
    if (keep) *kept.add_parts() = part;
    for (const TreeIndex::File& file : part.files()) {
      if (keep) {
        AddParents(file.path(), kept_directories);
        continue;
      }
      changed_directories.emplace(ParentPath(file.path()));
      if (is_intact(file) && unlink(place.InTree(file.path()).c_str()) != 0) {
        return ErrnoError("cannot remove ", Quoted(file.path()));
      }
    }
  }
  for (const std::string& directory : swept.directories) {
    if (!kept_directories.contains(directory)) {
      RETURN_IF_ERROR(RemoveAll(place.InTree(directory)));
    } else if (changed_directories.contains(directory)) {
      RETURN_IF_ERROR(RemoveAll(place.InTree(JoinPath(directory, kBytecodeDirectory))));
    }
  }
  return kept;
}

absl::Status CompleteTree(const TreePlace& place, const std::string& job_id, TreeIndex kept,
                          const Snapshot& snapshot, const BlockSource& blocks) {
  TreeIndex index = std::move(kept);
  absl::flat_hash_set<std::string> present;
  for (const TreeIndex::Part& part : index.parts()) present.insert(part.key());
  RETURN_IF_ERROR(MakeDirectories(place.tree()));
  ASSIGN_OR_RETURN(Fd root, OpenFile(place.tree(), O_PATH | O_DIRECTORY | O_NOFOLLOW));
  TreeWriter writer(std::move(root));
  for (const Snapshot::Part& part : snapshot.parts()) {
    const bool needed = !present.contains(KeyOfPart(part));
    for (const std::string& digest : part.block_digests()) {
      ASSIGN_OR_RETURN(const std::string bytes, blocks(digest, needed));
      if (needed) RETURN_IF_ERROR(writer.Write(bytes));
    }
    if (!needed) continue;
    ASSIGN_OR_RETURN(TreeIndex::Part written, writer.EndPart());
    written.set_key(KeyOfPart(part));
    *index.add_parts() = std::move(written);
  }
  RETURN_IF_ERROR(LinkHostFiles(place, job_id, index));
  // These come after the links, so that a directory that the host has, full or not, is used.
  for (const std::string& path : snapshot.empty_directories()) {
    RETURN_IF_ERROR(writer.MakeDirectory(path));
  }
  index.set_version(kTreeIndexVersion);
  index.set_directory(place.directory);
  return ReplaceFile(place.index(), index.SerializeAsString());
}

}  // namespace muster
