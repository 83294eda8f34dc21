// What makes a request to create or join a job valid.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "muster/v1/agent.pb.h"
#include "muster/v1/control.pb.h"
#include "service/core/records.pb.h"

namespace muster {

absl::Status CheckCreation(const v1::CreateJobRequest& request);
// What can be told without the job.
absl::Status CheckRegistration(const v1::RegisterRequest& request);
// Whether the request's shape and claims agree with the job's.
absl::Status CheckFit(const v1::RegisterRequest& request, const record::Job& job);
// Where `asked` sets something that the job's policy overrides, a notice that says so.
// Otherwise empty.
std::string DescribeOverride(const v1::Policy& asked, const record::Job& job);

}  // namespace muster
