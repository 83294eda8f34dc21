// A job's output as lines for the page. They pass through the options, the Viewer and the Renderer
// of `muster logs`, so they are the lines that it prints.
#pragma once

#include <map>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "tools/cli/commands/view_options.h"
#include "tools/cli/dashboard/api.pb.h"
#include "tools/cli/job_lookup/locator.h"

namespace muster {

// Reads the parameters that are named like options of `muster logs`: task, host, attempt, stream,
// grep, fold, timestamps, since, tail and follow. A flag's value is "true". Empty ones are ignored.
absl::StatusOr<ViewOptions> ParseLogParameters(const std::map<std::string, std::string>& query);

// Passes the lines to `take` until the output ends, the server is lost or `take` returns false. A
// batch comes at least once a second, even if it has no line. Very long lines are cut, and say so.
// The process must ignore SIGPIPE.
absl::Status ReadLogLines(const Locator& locator, const std::string& job, ViewOptions view,
                          absl::FunctionRef<bool(const dashboard::LogBatch&)> take);

}  // namespace muster
