// The variables by which PyTorch, TensorFlow and JAX find their cluster.
#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "client/agent/task/task_context.h"

namespace muster {

bool UsesFramework(const AgentPlan& plan, absl::string_view name);

// Adds the variables of the plan's frameworks that apply to the task. Returns false
// if the job is too large for one of TensorFlow's, which is then left out.
bool AddFrameworkVariables(const TaskContext& context, const std::string& error_file,
                           Variables& variables);

// Scripts written for torchrun take LOCAL_RANK for a device's number, which it is not
// under a mask. The first says what to do, if the task is open to that mistake, and the
// second whether its stderr shows it.
std::string GpuAdvice(const TaskContext& context);
bool TellsOfMissingGpu(absl::string_view errors);

// Whether a variable of that name tells a process its place in a job. An inherited
// one tells of another job, so no task gets it, whichever frameworks are chosen.
bool IsStale(absl::string_view name, const AgentPlan& plan);

}  // namespace muster
