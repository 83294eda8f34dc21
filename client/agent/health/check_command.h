#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/event_loop.h"
#include "base/file.h"

namespace muster {

// Runs the user's --health-check, one run at a time, without blocking the loop. The command has a
// process group of its own, which is killed when the command ends, at its deadline, and when this
// object or the agent is gone, even by SIGKILL. Use it from the loop's thread.
class CheckCommand {
 public:
  struct Options {
    std::string command;
    std::string cwd;
    // Each is NAME=VALUE.
    std::vector<std::string> env;
    absl::Duration timeout;
  };
  // Takes a clause that says how the command failed, or nothing if it exited with 0.
  using OnEnd = std::function<void(std::string fault)>;

  CheckCommand(EventLoop& loop, Options options) : loop_(loop), options_(std::move(options)) {}
  ~CheckCommand() { Kill(); }

  // The last run must have ended. `on_end` may be called before this returns.
  void Start(OnEnd on_end);
  // Ends a run that is under way, and does not call its `on_end`.
  void Kill();

 private:
  absl::Status Spawn();
  void ReadOutput();
  void ReadStatus();
  // `how` completes "the health check ...", and is empty for a success.
  void Finish(const std::string& how);
  void Reap();

  EventLoop& loop_;
  const Options options_;
  OnEnd on_end_;
  // This is 0 between runs.
  pid_t group_ = 0;
  // The groups that were killed, and may still have a member to reap.
  std::vector<pid_t> killed_groups_;
  std::string output_tail_;
  Fd lifeline_;
  Fd output_;
  Fd status_;
  EventLoop::Subscription output_readable_;
  EventLoop::Subscription status_readable_;
  EventLoop::Subscription deadline_;
  EventLoop::Subscription reap_timer_;
};

}  // namespace muster
