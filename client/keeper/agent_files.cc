#include "client/keeper/agent_files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "base/diagnostics.h"
#include "base/file.h"
#include "base/status.h"

namespace muster {
namespace {

// The bootstrap script keeps a file of this name beside each copy.
constexpr char kCacheMark[] = "used";

absl::Status MakeOwnDirectory(const std::string& path) {
  struct stat found {};
  if (lstat(path.c_str(), &found) != 0) {
    RETURN_IF_ERROR(MakeDirectories(path));
    if (lstat(path.c_str(), &found) != 0) return ErrnoError("cannot make the directory ", path);
  }
  if (S_ISDIR(found.st_mode) && found.st_uid == geteuid()) return absl::OkStatus();
  // Some mounts show the user's own files as another's. That matters only where all may write.
  struct stat parent {};
  if (stat(std::filesystem::path(path).parent_path().c_str(), &parent) == 0 &&
      (parent.st_mode & S_ISVTX) == 0) {
    return absl::OkStatus();
  }
  return absl::PermissionDeniedError(path + " was removed, and something else has taken its place");
}

absl::Status RestoreCachedBinary(const std::filesystem::path& path) {
  const auto is_there = [&] { return access(path.c_str(), X_OK) == 0; };
  if (is_there()) return absl::OkStatus();
  const std::filesystem::path directory = path.parent_path();
  RETURN_IF_ERROR(MakeOwnDirectory(directory.parent_path()));
  RETURN_IF_ERROR(MakeOwnDirectory(directory));
  // Where locks do not work, each keeper makes a copy of its own, and the last one stays.
  ASSIGN_OR_RETURN(const Fd mark, OpenFile(directory / kCacheMark, O_WRONLY | O_CREAT));
  flock(mark.get(), LOCK_EX);
  if (is_there()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile("/proc/self/exe"));
  RETURN_IF_ERROR(ReplaceFile(path, bytes));
  return chmod(path.c_str(), S_IRWXU) == 0
             ? absl::OkStatus()
             : ErrnoError("cannot change the mode of ", path.native());
}

}  // namespace

bool IsCachedBinary(const std::string& path) {
  return access((std::filesystem::path(path).parent_path() / kCacheMark).c_str(), F_OK) == 0;
}

absl::Status RestoreAgentFiles(const AgentFiles& files) {
  RETURN_IF_ERROR(MakeOwnDirectory(files.scratch_root()));
  if (!files.ticket_path().empty() && access(files.ticket_path().c_str(), F_OK) != 0) {
    LOG_IF_ERROR(ReplaceFile(files.ticket_path(), files.ticket()));
  }
  if (!files.cached_binary().empty()) LOG_IF_ERROR(RestoreCachedBinary(files.cached_binary()));
  return absl::OkStatus();
}

}  // namespace muster
