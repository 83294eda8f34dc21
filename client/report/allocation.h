// Which task has which device: what `run --dry-run` and `status --devices` print.
#pragma once

#include <string>

#include "client/report/style.h"
#include "muster/v1/job.pb.h"

namespace muster {

// Returns a table of each host's devices, with the task on each or "free", and of its
// tasks without one. `job` must hold its tasks and hosts.
std::string FormatAllocation(const v1::JobStatus& job, const Style& style = {});

}  // namespace muster
