#include "deploy/code/tree/host_links.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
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

// Returns the files whose rules may apply to a path: those in the tree, and those that the host's
// repository has outside it.
std::vector<std::string> IgnoreFilesFor(const TreePlace& place, absl::string_view path) {
  std::vector<std::string> files;
  do {
    path = ParentPath(path);
    files.push_back(place.InTree(JoinPath(path, ".gitignore")));
    files.push_back(place.InTree(JoinPath(path, kIgnoreFile)));
  } while (!path.empty());
  std::vector<std::string> above;
  for (absl::string_view top = place.directory; !top.empty(); top = ParentPath(top)) {
    if (top != place.directory) above.push_back(JoinPath(top, ".gitignore"));
    if (!PathExists(JoinPath(top, ".git"))) continue;
    files.insert(files.end(), above.begin(), above.end());
    // In a worktree or a submodule, .git is a file.
    const std::string exclude = JoinPath(top, ".git/info/exclude");
    if (PathExists(exclude)) files.push_back(exclude);
    break;
  }
  return files;
}

// A host need not have git. So this compares only the last two names of each rule, which errs on
// the side of linking.
bool IgnoreFileNames(const TreePlace& place, absl::string_view path) {
  const std::string name(LastName(path));
  const std::string parent_name(LastName(ParentPath(place.OnHost(path))));
  for (const std::string& file : IgnoreFilesFor(place, path)) {
    const auto rules = ReadIgnoreRules(file);
    LOG_IF_ERROR(rules.status());
    for (const std::string& rule : rules.value_or(std::vector<std::string>())) {
      const std::string last(LastName(absl::StripSuffix(rule, "/")));
      const std::string parent(LastName(ParentPath(absl::StripSuffix(rule, "/"))));
      // A repository of a home's dotfiles ignores everything, and is not the project's.
      if (last == "*" && parent.empty() && !absl::StartsWith(file, place.root)) continue;
      if (fnmatch(last.c_str(), name.c_str(), 0) == 0 &&
          (parent.empty() || fnmatch(parent.c_str(), parent_name.c_str(), 0) == 0)) {
        return true;
      }
    }
  }
  return false;
}

// Programs pick the latest checkpoint by its time, which `ls -t` takes from the link itself.
void CopyTimeFromHost(const TreePlace& place, const std::string& path) {
  struct stat info {};
  if (lstat(place.OnHost(path).c_str(), &info) != 0) return;
  const std::array times = {info.st_atim, info.st_mtim};
  const int result =
      utimensat(AT_FDCWD, place.InTree(path).c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
  PLOG_IF(WARNING, result != 0) << "cannot set the time of " << Quoted(path);
}

}  // namespace

absl::Status LinkToHost(const TreePlace& place, const std::string& path) {
  if (symlink(place.OnHost(path).c_str(), place.InTree(path).c_str()) != 0) {
    return ErrnoError("cannot link to ", Quoted(path));
  }
  CopyTimeFromHost(place, path);
  return absl::OkStatus();
}

absl::Status LinkHostFiles(const TreePlace& place, const std::string& job_id, TreeIndex& index) {
  PathSet taken = {JoinPath("..", place.name), JoinPath("..", kTreeIndexName)};
  PathSet directories = {"", ".."};
  const std::string replaced = place.SetAside("replaced", job_id);
  const bool has_replaced = PathExists(replaced);
  const PathSet outputs = ReadOutputList(place);
  PathSet rewritten;
  std::vector<std::string> may_give_way;
  for (const TreeIndex::Part& part : index.parts()) {
    for (const TreeIndex::File& file : part.files()) {
      taken.insert(file.path());
      if (HasPathOrParent(outputs, file.path())) CopyTimeFromHost(place, file.path());
      if (has_replaced && PathExists(JoinPath(replaced, file.path()))) {
        rewritten.insert(file.path());
      }
      // Only a link has no times.
      if (file.modified_ns() == 0 || rewritten.contains(file.path())) {
        may_give_way.push_back(file.path());
      }
      AddParents(file.path(), directories);
    }
  }
  for (const std::string& directory : directories) {
    const auto entries = ReadDirectory(place.OnHost(directory));
    // The parent is often one that can be entered and not listed, as /home may be.
    if (absl::IsPermissionDenied(entries.status())) continue;
    RETURN_IF_ERROR(entries.status());
    for (const DirectoryEntry& entry : *entries) {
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
  for (const std::string& path : may_give_way) {
    const bool usable = !rewritten.contains(path) && access(place.InTree(path).c_str(), F_OK) == 0;
    if (usable || access(place.OnHost(path).c_str(), F_OK) != 0) continue;
    RETURN_IF_ERROR(RemoveAll(place.InTree(path)));
    RETURN_IF_ERROR(LinkToHost(place, path));
    index.add_links(path);
  }
  return absl::OkStatus();
}

}  // namespace muster
