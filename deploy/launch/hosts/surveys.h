// The near end of `muster hosts`.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/report/style.h"
#include "deploy/launch/hosts/survey.pb.h"
#include "deploy/plan/plan.h"

namespace muster {

// Logs in to each host as a launch does, and returns their surveys in the plan's order. The process
// must have one thread.
absl::StatusOr<HostSurveys> CollectHostSurveys(const Plan& plan, absl::Duration login_timeout);

// Returns a table with a row for each GPU, a count of the free ones, and the hosts' errors.
std::string FormatHostSurveys(const HostSurveys& surveys, const Style& style);

}  // namespace muster
