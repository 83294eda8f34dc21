// A keeper is a small single-threaded process that runs one slot's tasks, one after another. It is
// a subreaper in a session of its own, so no descendant can slip away. When its agent dies, it
// stops the task, runs the finalizer and exits.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <array>
#include <string>

#include "absl/status/statusor.h"
#include "base/file.h"
#include "client/keeper/message_socket.h"

namespace muster {

// A keeper's name and command line do not contain "muster", so that `pkill -9 -f muster` leaves the
// keepers to clean up.
inline constexpr char kKeeperName[] = "task-keeper";

struct KeeperSettings {
  // The agent's scratch directory. If the agent dies, its last keeper removes it.
  std::string scratch_root;
  // The soft limit on open files that tasks get.
  rlim_t open_files = 0;
};

// What an agent holds of a keeper. The agent must reap the process.
struct Keeper {
  pid_t pid = 0;
  // Carries KeeperOrder one way and KeeperReport the other.
  MessageSocket socket;
  // The read ends of the tasks' stdout and stderr, non-blocking. All of its tasks share them.
  std::array<Fd, 2> output;
};

// Both start a keeper, which holds none of the caller's descriptors, except for a copy of its
// stderr while IsDebugging(). Forking is quicker, but is safe only in a process that has one
// thread. ExecKeeper() runs this program again, whose main() must call RunKeeperIfAsked().
// Which signals the caller ignores must not change between calls of ForkKeeper().
absl::StatusOr<Keeper> ForkKeeper(const KeeperSettings& settings);
absl::StatusOr<Keeper> ExecKeeper(const KeeperSettings& settings);

// If ExecKeeper() started this process, serves as a keeper and never returns.
void RunKeeperIfAsked(int argc, char** argv);

}  // namespace muster
