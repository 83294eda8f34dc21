// A keeper is a small single-threaded process that owns one slot's tasks, one
// after another. It is a subreaper in a session of its own, so no descendant can
// slip away. When its agent dies, it stops the task, runs the finalizer and exits.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <array>
#include <string>

#include "absl/status/statusor.h"
#include "base/file.h"
#include "client/keeper/message_socket.h"

namespace muster {

struct KeeperSettings {
  // The last keeper of a dead agent removes it.
  std::string scratch_root;
  // The limit on open files that tasks get.
  rlimit open_files{};
};

// The agent's ends of a keeper.
struct Keeper {
  pid_t pid = 0;
  // Carries KeeperOrder one way and KeeperReport the other.
  MessageSocket socket;
  // The tasks' stdout and stderr, non-blocking. They last as long as the keeper.
  std::array<Fd, 2> output;
};

// Forks a keeper, which holds none of the caller's descriptors. The caller reaps
// it. A keeper takes no lock but malloc's, so a caller with threads may fork one,
// though that costs more. Which signals the caller ignores must not change after the first call.
absl::StatusOr<Keeper> ForkKeeper(const KeeperSettings& settings);

}  // namespace muster
