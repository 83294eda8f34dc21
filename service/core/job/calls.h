// What each RPC does with the job that it names, as proto/muster/v1/service.proto specifies it.
//
// Each function either returns the error with which the call is to fail, or returns OK and sees to
// it that the call gets its answer, now or later.
#pragma once

#include <type_traits>

#include "service/core/job/job.h"

namespace muster {

template <typename Type, typename... Types>
inline constexpr bool kIsOneOf = (std::is_same_v<Type, Types> || ...);

// Returns what the pager must have ready before HandleCall() gets the request.
template <typename Request>
absl::StatusOr<MemoryNeed> NeedOfCall(Job& job, const Request& request) {
  if constexpr (std::is_same_v<Request, v1::GetJobRequest>) {
    return request.brief() ? MemoryNeed() : job.NeedOfStatus();
  } else if constexpr (std::is_same_v<Request, v1::GetClusterSpecRequest>) {
    return job.ended() ? job.NeedOfStatus() : MemoryNeed();
  } else if constexpr (kIsOneOf<Request, v1::BroadcastRequest, v1::ReadRequest>) {
    ASSIGN_OR_RETURN(const MemoryNeed keys, job.NeedOfKeys());
    ASSIGN_OR_RETURN(MemoryNeed need, job.keys().NeedOf(request));
    need.pages.insert(need.pages.end(), keys.pages.begin(), keys.pages.end());
    return need;
  } else if constexpr (kIsOneOf<Request, v1::WaitRequest, v1::WatchRequest, v1::BarrierRequest>) {
    return job.NeedOfKeys();
  } else {
    return MemoryNeed();
  }
}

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
