#pragma once

#include <sys/types.h>

#include <set>

#include "client/keeper/keeper_context.h"

namespace muster {

// Freezes a task's tree with SIGSTOP, and thaws it again.
class Freezer {
 public:
  // `context` must outlive the freezer.
  explicit Freezer(const KeeperContext& context) : context_(context) {}

  // Stops every process that runs. Call it again now and then, since others can continue them, as
  // Slurm does when it resumes a job.
  void Freeze();
  // Continues the processes that Freeze() stopped. One that its user had stopped stays so.
  void Thaw();

 private:
  const KeeperContext& context_;
  std::set<pid_t> frozen_;
};

}  // namespace muster
