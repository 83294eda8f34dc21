#include "deploy/code/snapshot/take_snapshot.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "base/diagnostics.h"
#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "deploy/code/ignore_file.h"

namespace muster {
namespace {

// Larger blocks compress better, and smaller ones cost less after an edit.
constexpr uint64_t kUsualBlockBytes = 512 << 10;
// No entry takes more than this besides its path and data.
constexpr size_t kEntryOverheadBytes = 32;

// Returns "a (3 GiB), b (1 GiB)".
std::string DescribeLargest(const std::map<std::string, int64_t>& sizes, size_t count) {
  std::vector<std::pair<std::string, int64_t>> sorted(sizes.begin(), sizes.end());
  std::ranges::stable_sort(sorted, std::greater(), &std::pair<std::string, int64_t>::second);
  sorted.resize(std::min(sorted.size(), count));
  std::string text;
  for (const auto& [path, size] : sorted) {
    absl::StrAppend(&text, text.empty() ? "" : ", ", Quoted(path), " (", HumanBytes(size), ")");
  }
  return text;
}

// Returns whether `to` now has the block. It fails where the file system has no hard links.
bool LinkBlock(const std::string& digest, const BlockDirectory& from, const BlockDirectory& to) {
  return link(from.PathOf(digest).c_str(), to.PathOf(digest).c_str()) == 0 || errno == EEXIST;
}

class SnapshotPacker {
 public:
  SnapshotPacker(const BlockDirectory& own, const BlockDirectory& shared)
      : own_(own), shared_(shared) {}

  absl::Status Add(const std::string& directory, const ProjectFile& file) {
    const size_t weight = file.size + file.path.size() + kEntryOverheadBytes;
    if (block_bytes_ + weight > kBlockPayloadBytes) RETURN_IF_ERROR(EndPart());
    Block::Entry& entry = *block_.add_entries();
    entry.set_path(file.path);
    const std::string path = JoinPath(directory, file.path);
    RETURN_IF_ERROR(S_ISLNK(file.mode) ? AddLink(path, entry) : AddContent(path, file));
    snapshot_.set_files(snapshot_.files() + 1);
    block_bytes_ += weight;
    // Whether a part ends here depends on this file alone, so a change elsewhere does not move it.
    const bool ends = XXH3_64bits(file.path.data(), file.path.size()) % kUsualBlockBytes < weight;
    return ends ? EndPart() : absl::OkStatus();
  }

  absl::StatusOr<Snapshot> Finish() {
    RETURN_IF_ERROR(EndPart());
    return std::move(snapshot_);
  }

 private:
  static absl::Status AddLink(const std::string& path, Block::Entry& entry) {
    std::error_code error;
    entry.set_is_link(true);
    entry.set_data(std::filesystem::read_symlink(path, error).string());
    return absl::ErrnoToStatus(error.value(), "cannot read " + Quoted(entry.path()));
  }

  // It reads no more than the listed size, to which the limit was applied.
  absl::Status AddContent(const std::string& path, const ProjectFile& file) {
    const Fd source(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    if (!source.valid()) {
      return {absl::StatusCode::kFailedPrecondition,
              absl::StrCat(ErrnoError("cannot read ", Quoted(file.path)).message(),
                           "; to leave it out, add it to ", kIgnoreFile)};
    }
    Block::Entry* entry = &*block_.mutable_entries()->rbegin();
    entry->set_mode(file.mode & ACCESSPERMS);
    for (int64_t left = file.size; left > 0;) {
      if (!entry->data().empty()) {
        RETURN_IF_ERROR(EndBlock());
        entry = block_.add_entries();
      }
      std::string& data = *entry->mutable_data();
      data.resize(std::min<size_t>(left, kBlockPayloadBytes));
      const ssize_t count = TEMP_FAILURE_RETRY(read(source.get(), data.data(), data.size()));
      if (count < 0) return ErrnoError("cannot read ", Quoted(file.path));
      data.resize(count);
      snapshot_.set_bytes(snapshot_.bytes() + count);
      left = count == 0 ? 0 : left - count;
    }
    return absl::OkStatus();
  }

  absl::Status EndBlock() {
    const std::string bytes = block_.SerializeAsString();
    const std::string digest = BlockDigest(bytes);
    part_.add_block_digests(digest);
    block_.Clear();
    // A power cut may have damaged the shared copy.
    if (LinkBlock(digest, shared_, own_) && own_.Read(digest).ok()) return absl::OkStatus();
    RETURN_IF_ERROR(own_.Write(digest, CompressBlock(bytes)));
    // If either call fails, the next snapshot only has to compress the block again.
    unlink(shared_.PathOf(digest).c_str());
    LinkBlock(digest, own_, shared_);
    return absl::OkStatus();
  }

  absl::Status EndPart() {
    if (block_.entries().empty()) return absl::OkStatus();
    RETURN_IF_ERROR(EndBlock());
    snapshot_.add_parts()->Swap(&part_);
    block_bytes_ = 0;
    return absl::OkStatus();
  }

  const BlockDirectory& own_;
  const BlockDirectory& shared_;
  Snapshot snapshot_;
  Snapshot::Part part_;
  Block block_;
  size_t block_bytes_ = 0;
};

}  // namespace

absl::Status CheckSnapshotSize(const ProjectFiles& project, int64_t limit) {
  const int64_t total = project.TotalBytes();
  if (limit == 0 || total <= limit) return absl::OkStatus();
  std::map<std::string, int64_t> files;
  std::map<std::string, int64_t> directories;
  for (const ProjectFile& file : project.files) {
    files[file.path] = file.size;
    const size_t slash = file.path.find('/');
    if (slash != std::string::npos) directories[file.path.substr(0, slash + 1)] += file.size;
  }
  return absl::OutOfRangeError(absl::StrCat(
      "the directory has ", HumanBytes(total), " that git does not ignore, and the limit is ",
      HumanBytes(limit), "; the largest files are ", DescribeLargest(files, 5),
      directories.empty() ? "" : ", and the largest directories ", DescribeLargest(directories, 3),
      "; list what the hosts do not need in ", kIgnoreFile, ", or raise --sync-limit"));
}

absl::StatusOr<TakenSnapshot> TakeSnapshot(const std::string& directory,
                                           const ProjectFiles& project, const BlockDirectory& own,
                                           const BlockDirectory& shared) {
  RETURN_IF_ERROR(MakeDirectories(own.path()));
  RETURN_IF_ERROR(MakeDirectories(shared.path()));
  SnapshotPacker packer(own, shared);
  TakenSnapshot taken;
  for (const ProjectFile& file : project.files) {
    RETURN_IF_ERROR(packer.Add(directory, file));
    taken.paths.insert(file.path);
  }
  ASSIGN_OR_RETURN(taken.snapshot, packer.Finish());
  taken.snapshot.mutable_empty_directories()->Add(project.empty_directories.begin(),
                                                  project.empty_directories.end());
  return taken;
}

absl::StatusOr<TakenSnapshot> ReuseSnapshot(const Snapshot& snapshot, const BlockDirectory& earlier,
                                            const BlockDirectory& own) {
  RETURN_IF_ERROR(MakeDirectories(own.path()));
  TakenSnapshot taken = {.snapshot = snapshot};
  for (const Snapshot::Part& part : snapshot.parts()) {
    for (const std::string& digest : part.block_digests()) {
      ASSIGN_OR_RETURN(const std::string compressed, earlier.ReadCompressed(digest));
      ASSIGN_OR_RETURN(const std::string bytes, DecompressBlock(compressed, digest));
      Block block;
      if (!block.ParseFromString(bytes)) return absl::DataLossError("a block cannot be read");
      for (const Block::Entry& entry : block.entries()) {
        if (!entry.path().empty()) taken.paths.insert(entry.path());
      }
      if (!LinkBlock(digest, earlier, own)) RETURN_IF_ERROR(own.Write(digest, compressed));
    }
  }
  return taken;
}

}  // namespace muster
