// Turns a plan and an assignment into what a keeper runs. It does no I/O.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/agent/task/task_context.h"
#include "client/keeper/keeper.pb.h"

namespace muster {

struct PreparedTask {
  TaskSpec spec;
  // A line for the task's stderr. Only rank 0 has one, so that the user reads it once.
  std::string remark;
  // The user is told this if the task fails for want of a GPU that its mask hides.
  std::string gpu_advice;
};

absl::StatusOr<PreparedTask> PrepareTask(const TaskContext& context);

// Whether PrepareTask() may need every task's address.
bool NeedsClusterSpec(const AgentPlan& plan);

AgentFiles AgentFilesOf(const HostFacts& host);

}  // namespace muster
