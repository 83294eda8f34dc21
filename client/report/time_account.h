// What `muster status` says about where a job's time has gone.
#pragma once

#include <string>

#include "client/report/style.h"
#include "muster/v1/job.pb.h"

namespace muster {

// Returns a length of time such as "1m40s", or "0" for less than half a millisecond.
std::string FormatSpan(double seconds);

// Returns whole lines: the sum, and a row for each of the last attempts, or with `all` for each one
// that is kept. A job in its first attempt that has lost no time gets none.
std::string FormatTimeAccount(const v1::JobStatus& job, bool all, const Style& style = {});

}  // namespace muster
