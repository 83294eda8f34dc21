#pragma once

#include <vector>

#include "absl/strings/string_view.h"
#include "muster/v1/job.pb.h"
#include "tools/cli/dashboard/api.pb.h"
#include "tools/cli/job_lookup/locator.h"
#include "tools/record/record.pb.h"

namespace muster {

// `job` may be brief, and `run` empty.
dashboard::JobRow MakeJobRow(const v1::JobStatus& job, const RunSummary& run);

// Returns the first `limit` of the jobs whose rows hold every word of `search`, in either case.
// `jobs` has the oldest first. It reads the records in the locator's state directory.
dashboard::JobList MakeJobList(const std::vector<v1::JobStatus>& jobs, absl::string_view search,
                               int limit, const Locator& locator);

}  // namespace muster
