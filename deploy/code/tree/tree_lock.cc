#include "deploy/code/tree/tree_lock.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/diagnostics.h"
#include "base/status.h"
#include "base/text.h"

namespace muster {
namespace {

// The first byte is locked for writing by the one who changes the tree, and the second for reading
// by each user.
constexpr off_t kChangeByte = 0;
constexpr off_t kUseByte = 1;
constexpr absl::Duration kShortestLockPause = absl::Milliseconds(1);
constexpr absl::Duration kLongestLockPause = absl::Milliseconds(25);

struct flock LockOfByte(off_t byte, int16_t type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

}  // namespace

absl::StatusOr<TreeLock> TreeLock::Acquire(const std::string& path, bool wait) {
  while (true) {
    ASSIGN_OR_RETURN(Fd file, OpenFile(path, O_RDWR | O_CREAT | O_NOFOLLOW));
    TreeLock lock(path, std::move(file));
    RETURN_IF_ERROR(lock.Set(kChangeByte, F_WRLCK, wait));
    if (lock.HasFile()) return lock;
  }
}

absl::Status TreeLock::Set(off_t byte, int16_t type, bool wait) const {
  struct flock range = LockOfByte(byte, type);
  // A wait in the kernel may poll too, on NFS, and with pauses that grow to half a minute.
  for (absl::Duration pause = kShortestLockPause; fcntl(file_.get(), F_OFD_SETLK, &range) != 0;
       pause = std::min(2 * pause, kLongestLockPause)) {
    if (!wait || errno != EAGAIN) return ErrnoError("cannot lock ", Printable(path_));
    absl::SleepFor(pause);
  }
  return absl::OkStatus();
}

absl::Status TreeLock::BeginUse() {
  RETURN_IF_ERROR(Set(kUseByte, F_RDLCK, /*wait=*/true));
  return Set(kChangeByte, F_UNLCK, /*wait=*/false);
}

absl::Status TreeLock::EndUse() {
  RETURN_IF_ERROR(Set(kChangeByte, F_WRLCK, /*wait=*/true));
  return Set(kUseByte, F_UNLCK, /*wait=*/false);
}

bool TreeLock::HasUsers() const {
  struct flock range = LockOfByte(kUseByte, F_WRLCK);
  return fcntl(file_.get(), F_OFD_GETLK, &range) != 0 || range.l_type != F_UNLCK;
}

absl::Status TreeLock::AwaitUsers(absl::Duration timeout) {
  RETURN_IF_ERROR(Set(kChangeByte, F_UNLCK, /*wait=*/false));
  const absl::Time deadline = MonotonicNow() + timeout;
  while (HasUsers() && MonotonicNow() < deadline) absl::SleepFor(kLongestLockPause / 5);
  return Set(kChangeByte, F_WRLCK, /*wait=*/true);
}

bool TreeLock::HasFile() const {
  struct stat held {};
  struct stat named {};
  return fstat(file_.get(), &held) == 0 && stat(path_.c_str(), &named) == 0 &&
         held.st_ino == named.st_ino;
}

void TreeLock::RemoveFile() const {
  PLOG_IF(WARNING, unlink(path_.c_str()) != 0) << "cannot remove " << path_;
}

}  // namespace muster
