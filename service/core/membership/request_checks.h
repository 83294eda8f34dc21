// What makes a request to create or join a job valid.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "muster/v1/agent.pb.h"
#include "muster/v1/control.pb.h"
#include "service/core/records.pb.h"

namespace muster {

absl::Status CheckCreation(const v1::CreateJobRequest& request);
// Makes the checks that need no job.
absl::Status CheckRegistration(const v1::RegisterRequest& request);
// Checks that the request's shape and claims agree with the job's.
absl::Status CheckFit(const v1::RegisterRequest& request, const record::Job& job);
// Returns a notice if `asked` sets something that the job's policy overrides, and else "".
std::string DescribeOverride(const v1::Policy& asked, const record::Job& job);

}  // namespace muster
