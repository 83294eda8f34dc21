// What each RPC does with the job that it names, as proto/muster/v1/service.proto specifies it.
//
// Each function either returns the error with which the call is to fail, or returns OK and sees to
// it that the call gets its answer, now or later.
#pragma once

#include "service/core/job/job.h"

namespace muster {

// Calls by agents. The report is the first of a Control stream, and ControlStreams takes the rest.
absl::Status HandleCall(Job& job, const Call& call, const v1::RegisterRequest& request);
absl::Status HandleCall(Job& job, const Call& call, const v1::AgentReport& report);
absl::Status HandleCall(Job& job, const Call& call, const v1::LeaveRequest& request);

// Calls by tasks. The caller has checked the request's `attempt`.
absl::Status HandleCall(Job& job, const Call& call, const v1::GetClusterSpecRequest& request);
absl::Status HandleCall(Job& job, const Call& call, v1::BroadcastRequest request);
absl::Status HandleCall(Job& job, const Call& call, const v1::WaitRequest& request);
absl::Status HandleCall(Job& job, const Call& call, const v1::ReadRequest& request);
absl::Status HandleCall(Job& job, const Call& call, const v1::WatchRequest& request);
absl::Status HandleCall(Job& job, const Call& call, const v1::BarrierRequest& request);

// Calls by launchers and operators.
absl::Status HandleCall(Job& job, const Call& call, const v1::ReportHostRequest& request);
absl::Status HandleCall(Job& job, const Call& call, const v1::SendInputRequest& request);
absl::Status HandleCall(Job& job, const Call& call, const v1::GetJobRequest& request);
absl::Status HandleCall(Job& job, const Call& call, const v1::WatchJobRequest& request);
absl::Status HandleCall(Job& job, const Call& call, const v1::GetStacksRequest& request);
absl::Status HandleCall(Job& job, const Call& call, const v1::StopJobRequest& request);
absl::Status HandleCall(Job& job, const Call& call, const v1::SignalJobRequest& request);

}  // namespace muster
