#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/event_loop.h"
#include "base/file.h"

namespace muster {

// A program to run.
struct Invocation {
  std::vector<std::string> argv;
  // Changes to the environment: NAME=VALUE sets a variable, and NAME removes it.
  std::vector<std::string> env;
  // Killing it does no harm, so it is killed when its parent dies.
  bool expendable = true;
};

// Starts this process's children, and reaps all of them. Make it before any
// thread, and use it from the loop's.
class Children {
 public:
  // Gets the status as a shell reports it: 128+N for signal N.
  using OnExit = std::function<void(int status)>;

  struct Started {
    pid_t pid = 0;
    Fd in;
    Fd out;
    Fd err;
  };

  explicit Children(EventLoop& loop);

  // The program leads a session of its own, so it has no terminal to prompt on.
  // If it cannot be run, it says so on `err` and exits with 127.
  absl::StatusOr<Started> Start(const Invocation& invocation, OnExit on_exit);
  // Runs `body`, whose result is the exit status, in a copy of this process, which
  // must have one thread. The copy has no descriptors but the standard ones and
  // that which `body` gets, whose other end is `out`.
  absl::StatusOr<Started> Fork(const std::function<int(int fd)>& body, OnExit on_exit);

  // Fails, with the number needed, if the limit on open files is too low for so many hosts.
  static absl::Status CheckRoom(size_t count);
  // Readies this process for the descriptors of so many children. They keep the limit
  // on open files that it began with.
  void MakeRoom(size_t count) const;
  // Whether any child is left, adopted ones too.
  static bool AnyLeft();

 private:
  void Reap();
  void ResetInChild() const;

  rlimit file_limit_{};
  std::map<pid_t, OnExit> on_exit_;
  SignalWatch exits_;
};

// A status from wait() as a shell reports it.
int ShellStatus(int wait_status);
// "exited with status 3" or "was killed by SIGKILL", for such a status.
std::string DescribeShellStatus(int status);

}  // namespace muster
