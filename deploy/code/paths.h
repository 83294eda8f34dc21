// Paths within a snapshot, which are relative and have no "." or "..", and the directories that
// hold them.
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace muster {

// Muster keeps its own files in the working directory under this name.
inline constexpr char kOwnDirectory[] = ".muster";
// Python checks what it caches here only by a source's size and time, so two versions of a project
// must never share it.
inline constexpr char kBytecodeDirectory[] = "__pycache__";

using PathSet = absl::flat_hash_set<std::string>;

// Either side may be empty, and the result is then the other.
std::string JoinPath(absl::string_view directory, absl::string_view name);
// These split "a/b/c" into "a/b" and "c". The parent of "c" is empty.
absl::string_view ParentPath(absl::string_view path);
absl::string_view LastName(absl::string_view path);

// Adds the directories above `path`, except the top one, whose path is empty.
void AddParents(absl::string_view path, PathSet& directories);
// Returns whether the set has `path` or a directory above it.
bool HasPathOrParent(const PathSet& paths, absl::string_view path);
// Fails unless the path stays inside the directory to which it is relative, and avoids Muster's.
absl::Status CheckSnapshotPath(absl::string_view path);

struct DirectoryEntry {
  std::string name;
  // A link to a directory is none.
  bool is_directory = false;
};
// Returns the entries in no order. A directory that is missing has none.
absl::StatusOr<std::vector<DirectoryEntry>> ReadDirectory(const std::string& path);
// Does the same, but one that is unreadable has none either.
std::vector<DirectoryEntry> ListDirectory(const std::string& path);
// Returns whether there is anything at the path, even a broken link.
bool PathExists(const std::string& path);
// Deletes the path with all that is under it, and follows no link. It need not exist.
absl::Status RemoveAll(const std::string& path);

}  // namespace muster
