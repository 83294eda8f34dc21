// What `muster status --timeline` draws.
#pragma once

#include <string>

#include "client/report/style.h"
#include "muster/v1/job.pb.h"

namespace muster {

// Returns, for the job's latest attempt, a row for each host, with the time that it spent
// in launch, rendezvous, init, command and finalizer, as figures and as a bar.
// A last line names the host that held the others up, if one did. Of many hosts only the
// slowest are drawn, unless `all`.
std::string FormatTimeline(const v1::JobStatus& job, bool all, const Style& style = {});

}  // namespace muster
