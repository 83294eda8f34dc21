#include "deploy/code/tree/host_links.h"

#include <fnmatch.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "absl/strings/strip.h"
#include "base/diagnostics.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/code/ignore_file.h"
#include "deploy/code/tree/outputs.h"

namespace muster {
namespace {

bool IsImportable(const std::string& host_path, const DirectoryEntry& entry) {
  return entry.is_directory ? PathExists(host_path + "/__init__.py")
                            : absl::EndsWith(entry.name, ".py");
}

// A host need not have git. So this compares only the last two names of each rule, which errs on
// the side of linking.
bool IgnoreFileNames(const TreePlace& place, absl::string_view path) {
  const std::string name(LastName(path));
  const std::string parent_name(LastName(ParentPath(path)));
  do {
    path = ParentPath(path);
    for (const char* file : {".gitignore", kIgnoreFile}) {
      const auto rules = ReadIgnoreRules(place.InTree(JoinPath(path, file)));
      LOG_IF_ERROR(rules.status());
      for (const std::string& rule : rules.value_or(std::vector<std::string>())) {
        const std::string last(LastName(absl::StripSuffix(rule, "/")));
        const std::string parent(LastName(ParentPath(absl::StripSuffix(rule, "/"))));
        if (fnmatch(last.c_str(), name.c_str(), 0) == 0 &&
            (parent.empty() || fnmatch(parent.c_str(), parent_name.c_str(), 0) == 0)) {
          return true;
        }
      }
    }
  } while (!path.empty());
  return false;
}

}  // namespace

absl::Status LinkToHost(const TreePlace& place, const std::string& path) {
  if (symlink(place.OnHost(path).c_str(), place.InTree(path).c_str()) == 0) return absl::OkStatus();
  return ErrnoError("cannot link to ", Quoted(path));
}

absl::Status LinkHostFiles(const TreePlace& place, TreeIndex& index) {
  PathSet taken = {JoinPath("..", place.name), JoinPath("..", kTreeIndexName)};
  PathSet directories = {"", ".."};
  std::vector<std::string> shipped_links;
  for (const TreeIndex::Part& part : index.parts()) {
    for (const TreeIndex::File& file : part.files()) {
      taken.insert(file.path());
      // Only a link has no times.
      if (file.modified_ns() == 0) shipped_links.push_back(file.path());
      AddParents(file.path(), directories);
    }
  }
  const PathSet outputs = ReadOutputList(place);
  for (const std::string& directory : directories) {
    for (const DirectoryEntry& entry : ListDirectory(place.OnHost(directory))) {
      const std::string path = JoinPath(directory, entry.name);
      if (taken.contains(path) || directories.contains(path) || entry.name == kOwnDirectory ||
          entry.name == kBytecodeDirectory) {
        continue;
      }
      if (directory != ".." && IsImportable(place.OnHost(path), entry) &&
          !HasPathOrParent(outputs, path) && !IgnoreFileNames(place, path)) {
        VLOG(1) << "hiding " << Quoted(path) << ", which the snapshot no longer has";
        continue;
      }
      RETURN_IF_ERROR(LinkToHost(place, path));
      index.add_links(path);
    }
  }
  // The launcher's data/ is often a link to where the data is on that host alone.
  for (const std::string& path : shipped_links) {
    if (access(place.InTree(path).c_str(), F_OK) == 0 ||
        access(place.OnHost(path).c_str(), F_OK) != 0) {
      continue;
    }
    RETURN_IF_ERROR(RemoveAll(place.InTree(path)));
    RETURN_IF_ERROR(LinkToHost(place, path));
    index.add_links(path);
  }
  return absl::OkStatus();
}

}  // namespace muster
