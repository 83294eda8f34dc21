#include "deploy/code/tree/move_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "base/diagnostics.h"
#include "base/random_id.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/code/paths.h"

namespace muster {
namespace {

// Returns false, with errno set, if it fails.
bool RenameWithoutReplacing(const std::string& from, const std::string& to) {
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) return true;
  // NFS lacks that flag. There, a new link and a new directory fail if the name is taken.
  struct stat info {};
  if (errno != EINVAL || lstat(from.c_str(), &info) != 0) return false;
  if (S_ISDIR(info.st_mode)) {
    return mkdir(to.c_str(), ACCESSPERMS) == 0 && rename(from.c_str(), to.c_str()) == 0;
  }
  return link(from.c_str(), to.c_str()) == 0 && unlink(from.c_str()) == 0;
}

absl::Status MoveByCopying(const std::string& from, const std::string& to) {
  if (PathExists(to)) return absl::AlreadyExistsError(Quoted(to) + " exists");
  using std::filesystem::copy_options;
  const std::string draft = JoinPath(ParentPath(to), ".muster-copy-" + RandomId(6));
  std::error_code error;
  std::filesystem::copy(from, draft, copy_options::recursive | copy_options::copy_symlinks, error);
  if (!error && RenameWithoutReplacing(draft, to)) return RemoveAll(from);
  const int reason = error ? error.value() : errno;
  LOG_IF_ERROR(RemoveAll(draft));
  return absl::ErrnoToStatus(reason, "cannot write " + Quoted(to));
}

}  // namespace

absl::Status MoveWithoutReplacing(const std::string& from, const std::string& to) {
  // If this fails, so does the rename, with a better reason.
  std::error_code ignored;
  std::filesystem::create_directories(std::string(ParentPath(to)), ignored);
  if (RenameWithoutReplacing(from, to)) return absl::OkStatus();
  return errno == EXDEV ? MoveByCopying(from, to) : ErrnoError("cannot write ", Quoted(to));
}

}  // namespace muster
