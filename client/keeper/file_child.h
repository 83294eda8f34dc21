// A keeper serves a lease and deadlines on its only thread, so it never touches a file system that
// the user chose. Its children do that, and it can kill one that hangs.
#pragma once

#include <sys/types.h>

#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/file.h"

namespace muster {

// A fork of the keeper that does some work on files, and then exits or calls exec. It dies with the
// keeper. The caller must reap it, and keep this object until the work is over.
class FileChild {
 public:
  // The work calls this before each step that may hang, with what a user would call the file.
  using Announce = absl::FunctionRef<void(absl::string_view path)>;
  using Work = absl::FunctionRef<absl::StatusOr<std::string>(Announce announce)>;

  // The process must have one thread. Fails with UNAVAILABLE if a limit allows no more processes.
  static absl::StatusOr<FileChild> Fork(Work work, bool new_group = true);

  pid_t pid() const { return pid_; }
  // Call Read() when this is readable.
  int fd() const { return pipe_.get(); }
  // Takes what the child has sent, without blocking. Returns whether its work is over.
  bool Read();

  // Returns what the work announced last.
  std::string path() const;
  // Returns what the work returned, or an empty string if it called exec or was killed.
  absl::StatusOr<std::string> result() const;

 private:
  FileChild(pid_t pid, Fd pipe) : pid_(pid), pipe_(std::move(pipe)) {}

  pid_t pid_;
  Fd pipe_;
  // A zero byte follows each path. After the last come an empty path, a status code as one byte,
  // and the result or the error's message.
  std::string received_;
};

}  // namespace muster
