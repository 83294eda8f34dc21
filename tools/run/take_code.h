#pragma once

#include <string>

#include "absl/status/status.h"
#include "tools/run/run_setup.h"

namespace muster {

// Under --sync, this takes the job's snapshot, or checks that of the run which is repeated. It puts
// the snapshot into the request's plan and record. A dry run only lists the files. It runs git and
// blocks, but starts no thread.
absl::Status TakeCode(RunRequest& request, const std::string& job_id);

}  // namespace muster
