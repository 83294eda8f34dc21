#include "deploy/code/paths.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>
#include <memory>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"

namespace muster {

std::string JoinPath(absl::string_view directory, absl::string_view name) {
  return absl::StrCat(directory, directory.empty() || name.empty() ? "" : "/", name);
}

absl::string_view ParentPath(absl::string_view path) {
  const size_t slash = path.rfind('/');
  return path.substr(0, slash == absl::string_view::npos ? 0 : slash);
}

absl::string_view LastName(absl::string_view path) { return path.substr(path.rfind('/') + 1); }

void AddParents(absl::string_view path, PathSet& directories) {
  for (path = ParentPath(path); !path.empty(); path = ParentPath(path)) {
    if (!directories.emplace(path).second) return;
  }
}

bool HasPathOrParent(const PathSet& paths, absl::string_view path) {
  for (; !path.empty(); path = ParentPath(path)) {
    if (paths.contains(path)) return true;
  }
  return false;
}

absl::Status CheckSnapshotPath(absl::string_view path) {
  for (const absl::string_view name : absl::StrSplit(path, '/')) {
    if (name.empty() || name == "." || name == ".." || name == kOwnDirectory ||
        name == kBytecodeDirectory || absl::StrContains(name, '\0')) {
      return absl::DataLossError(absl::StrCat("a snapshot cannot have the path ", Quoted(path)));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<DirectoryEntry>> ReadDirectory(const std::string& path) {
  std::vector<DirectoryEntry> entries;
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  if (directory == nullptr) {
    if (errno == ENOENT || errno == ENOTDIR) return entries;
    return ErrnoError("cannot list ", Printable(path));
  }
  while (true) {
    // Only errno tells an error from the end.
    errno = 0;
    const dirent* entry = readdir(directory.get());
    if (entry == nullptr && errno != 0) return ErrnoError("cannot list ", Printable(path));
    if (entry == nullptr) return entries;
    const absl::string_view name = entry->d_name;
    if (name == "." || name == "..") continue;
    struct stat info {};
    const bool is_directory =
        entry->d_type == DT_UNKNOWN
            ? fstatat(dirfd(directory.get()), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
                  S_ISDIR(info.st_mode)
            : entry->d_type == DT_DIR;
    entries.push_back({std::string(name), is_directory});
  }
}

std::vector<DirectoryEntry> ListDirectory(const std::string& path) {
  return ReadDirectory(path).value_or(std::vector<DirectoryEntry>());
}

bool PathExists(const std::string& path) {
  struct stat info {};
  return lstat(path.c_str(), &info) == 0;
}

absl::Status RemoveAll(const std::string& path) {
  std::error_code error;
  std::filesystem::remove_all(path, error);
  return absl::ErrnoToStatus(error.value(), "cannot remove " + Printable(path));
}

}  // namespace muster
