// Turns a plan and an assignment into what a keeper runs. It does no I/O.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/agent/task/task_context.h"
#include "client/keeper/keeper.pb.h"

namespace muster {

struct PreparedTask {
  TaskSpec spec;
  // What the job's user should be told. Only rank 0 has any.
  std::string remark;
  // What to say if it fails for want of a GPU that its mask hides.
  std::string gpu_advice;
};

absl::StatusOr<PreparedTask> PrepareTask(const TaskContext& context);

// Whether PrepareTask() may need every task's address.
bool NeedsClusterSpec(const AgentPlan& plan);

}  // namespace muster
