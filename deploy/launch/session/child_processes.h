#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/event_loop.h"
#include "base/file.h"
#include "base/process.h"

namespace muster {

// A program to run.
struct Invocation {
  std::vector<std::string> argv;
  // Changes to the environment: NAME=VALUE sets a variable, and NAME removes it.
  std::vector<std::string> env;
  // Whether killing the program does no harm. If so, it is killed when its parent dies.
  bool safe_to_kill = true;
};

// Starts this process's children, and reaps all of them. Make it before any thread, and use it
// from the loop's thread.
class ChildProcesses {
 public:
  // Receives the status as a shell reports it: 128+N for signal N.
  using OnExit = std::function<void(int status)>;

  struct Started {
    pid_t pid = 0;
    Fd in;
    Fd out;
    Fd err;
  };

  explicit ChildProcesses(EventLoop& loop);

  // The program leads a session of its own, so it has no terminal to prompt on.
  // If it cannot be run, it says so on `err` and exits with 127.
  absl::StatusOr<Started> Start(const Invocation& invocation, OnExit on_exit);
  // Runs `body`, which must call _exit(), in a fork of this process, which must have one thread.
  // The fork keeps only the standard descriptors and the socket `fd`, whose other end is `in` and
  // `out`.
  absl::StatusOr<Started> Fork(const std::function<void(int fd)>& body, OnExit on_exit);

  // Fails, naming the number needed, if the hard limit on open files is too low for `count` hosts.
  static absl::Status CheckFileLimit(size_t count);
  // Readies this process for the descriptors of `count` children. The children get the limit on
  // open files that this process began with.
  void RaiseFileLimit(size_t count) const;
  // Returns whether any child is left, including adopted ones.
  static bool AnyLeft();

 private:
  void Reap();
  void ResetInChild() const;

  const rlimit file_limit_ = OpenFileLimit();
  std::map<pid_t, OnExit> on_exit_;
  SignalWatch exits_;
};

// Converts a status from wait() to what a shell would report.
int ShellStatus(int wait_status);
// Returns "exited with status 3" or "was killed by SIGKILL" for a status that a shell reports.
std::string DescribeShellStatus(int status);

}  // namespace muster
