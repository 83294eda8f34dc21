#include "base/file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "base/status.h"
#include "base/units.h"

namespace muster {

void Fd::Reset(int fd) {
  if (fd_ >= 0) close(fd_);
  fd_ = fd;
}

absl::StatusOr<Pipe> MakePipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return ErrnoError("cannot make a pipe");
  return Pipe{Fd(ends[0]), Fd(ends[1])};
}

absl::StatusOr<Fd> OpenFile(const std::string& path, int flags, mode_t mode) {
  Fd fd(open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!fd.valid()) return ErrnoError("cannot open ", path);
  return fd;
}

namespace {

// After a failed read or write: whether to try again, having waited for `events`.
bool ShouldRetry(int fd, int16_t events) {
  if (errno != EAGAIN) return errno == EINTR;
  pollfd ready{.fd = fd, .events = events, .revents = 0};
  poll(&ready, 1, -1);
  return true;
}

}  // namespace

absl::Status WriteAll(int fd, absl::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (!ShouldRetry(fd, POLLOUT)) {
      return ErrnoError("cannot write");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadAll(int fd, size_t limit) {
  std::string bytes;
  std::array<char, 65536> buffer;
  while (const ssize_t count = read(fd, buffer.data(), buffer.size())) {
    if (count < 0) {
      if (ShouldRetry(fd, POLLIN)) continue;
      return ErrnoError("cannot read");
    }
    if (bytes.size() + count > limit) {
      return absl::OutOfRangeError(
          absl::StrCat("larger than the limit of ", HumanBytes(static_cast<int64_t>(limit))));
    }
    bytes.append(buffer.data(), count);
  }
  return bytes;
}

absl::StatusOr<std::string> ReadFile(const std::string& path, size_t limit) {
  ASSIGN_OR_RETURN(const Fd fd, OpenFile(path, O_RDONLY));
  absl::StatusOr<std::string> bytes = ReadAll(fd.get(), limit);
  if (!bytes.ok()) return Annotate(bytes.status(), path);
  return bytes;
}

absl::Status ReplaceFile(const std::string& path, absl::string_view bytes, bool sync) {
  std::string draft = path + ".XXXXXX";
  const Fd fd(mkostemp(draft.data(), O_CLOEXEC));
  if (!fd.valid()) return ErrnoError("cannot write ", path);
  absl::Status status = Annotate(WriteAll(fd.get(), bytes), path);
  if (status.ok() && ((sync && fsync(fd.get()) != 0) || rename(draft.c_str(), path.c_str()) != 0)) {
    status = ErrnoError("cannot write ", path);
  }
  if (!status.ok()) unlink(draft.c_str());
  return status;
}

absl::Status MakeDirectories(const std::string& path) {
  const auto make = [&] { return mkdir(path.c_str(), 0700) == 0 || errno == EEXIST; };
  if (make()) return absl::OkStatus();
  const size_t slash = path.find_last_of('/');
  if (errno == ENOENT && slash != std::string::npos && slash > 0) {
    RETURN_IF_ERROR(MakeDirectories(path.substr(0, slash)));
    if (make()) return absl::OkStatus();
  }
  return ErrnoError("cannot make the directory ", path);
}

}  // namespace muster
