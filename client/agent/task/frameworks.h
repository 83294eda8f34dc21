// All that the agent knows about PyTorch, TensorFlow, JAX and the libraries under them. The keeper
// knows none of it. Nothing here does I/O.
#pragma once

#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "client/agent/task/task_context.h"

namespace muster {

// Whether the plan's frameworks need every task's address, or the number of the host's GPUs.
bool NeedsAllAddresses(const AgentPlan& plan);
bool NeedsGpuCount(const AgentPlan& plan);

// A ranked task's place among the job's nodes, as PyTorch and the placeholders are told it.
struct NodePlace {
  int local_rank = 0;
  int local_size = 0;
  int node_rank = 0;
  int num_nodes = 0;
};
// Scripts, Accelerate and Lightning take the local rank for a GPU's number, and a task that was
// given GPUs sees only those, from 0. So where ranked tasks ask for devices, each is a node of its
// own. All four numbers change together, since scripts and Lightning compute one from the others.
NodePlace NodePlaceOf(const TaskContext& context);

// Adds the variables by which the plan's frameworks find their cluster, and defaults for Python and
// its libraries. Returns a remark for the user if the job is too large for one of the variables.
std::string AddFrameworkVariables(const TaskContext& context, const std::string& error_file,
                                  Variables& variables);
// Whether a variable of that name tells a process its place in a job. An inherited
// one tells of another job, so no task gets it, whichever frameworks are chosen.
bool IsPlacementVariable(absl::string_view name, const AgentPlan& plan);

// Returns the CUDA_VISIBLE_DEVICES that all the roles set, or else the inherited one.
std::optional<std::string> GpuMask(const AgentPlan& plan, const Variables& inherited);
// Limits the task to its assigned GPUs. In any mask, it replaces the numbers that may have shifted.
void AddDeviceMask(const TaskContext& context, Variables& variables);

// A script may count on more GPUs than its mask shows. The first says what to do, if the task is
// open to that mistake, and the second whether its stderr shows it.
std::string GpuAdvice(const TaskContext& context);
bool TellsOfMissingGpu(absl::string_view errors);

// torch's `@record` decorator leaves a task's last exception in this file of its scratch directory.
inline constexpr char kErrorFileName[] = ".torch-error.json";
// Returns the exception's message, printable and at most 4 KiB long. A file of another form is
// quoted as it is.
std::string ErrorFileMessage(absl::string_view json);

}  // namespace muster
