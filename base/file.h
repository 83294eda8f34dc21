// Descriptors and small files.
#pragma once

#include <sys/types.h>

#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace muster {

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.Release()) {}
  Fd& operator=(Fd&& other) noexcept {
    Reset(other.Release());
    return *this;
  }
  ~Fd() { Reset(); }

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  int Release() { return std::exchange(fd_, -1); }
  void Reset(int fd = -1);

 private:
  int fd_ = -1;
};

struct Pipe {
  Fd read;
  Fd write;
};

// Every descriptor made here is close-on-exec.
absl::StatusOr<Pipe> MakePipe();
absl::StatusOr<Fd> OpenFile(const std::string& path, int flags, mode_t mode = 0600);

// Blocks until all is written, even on a non-blocking descriptor.
absl::Status WriteAll(int fd, absl::string_view bytes);
// Reads to the end. Fails with OUT_OF_RANGE past `limit` bytes.
absl::StatusOr<std::string> ReadAll(int fd, size_t limit);
absl::StatusOr<std::string> ReadFile(const std::string& path, size_t limit = size_t{1} << 30);

// Puts a private file in place, so that a reader sees all of it or the old one.
// With `sync` it also survives a power cut.
absl::Status ReplaceFile(const std::string& path, absl::string_view bytes, bool sync = false);
// As `mkdir -p`, with mode 0700 for what it makes.
absl::Status MakeDirectories(const std::string& path);

}  // namespace muster
