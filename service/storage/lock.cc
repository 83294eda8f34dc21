#include "service/storage/lock.h"

#include <fcntl.h>

#include "base/status.h"

namespace muster {

absl::StatusOr<Fd> LockFile(const std::string& path, bool wait) {
  ASSIGN_OR_RETURN(Fd fd, OpenFile(path, O_RDWR | O_CREAT));
  struct flock whole = {.l_type = F_WRLCK};
  if (fcntl(fd.get(), wait ? F_OFD_SETLKW : F_OFD_SETLK, &whole) == 0) return fd;
  if (errno == EAGAIN || errno == EACCES) return absl::AlreadyExistsError(path + " is locked");
  return ErrnoError("cannot lock ", path);
}

bool IsLocked(const std::string& path) {
  const absl::StatusOr<Fd> fd = OpenFile(path, O_RDONLY);
  struct flock whole = {.l_type = F_RDLCK};
  return fd.ok() && fcntl(fd->get(), F_OFD_GETLK, &whole) == 0 && whole.l_type != F_UNLCK;
}

}  // namespace muster
