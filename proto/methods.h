// Every RPC of muster/v1/service.proto, with the types of its messages. Clients and the server both
// go through this table, so a wrong pair of messages does not compile. A test compares it with the
// service's descriptor.
#pragma once

#include <tuple>

#include "absl/strings/string_view.h"
#include "muster/v1/agent.pb.h"
#include "muster/v1/control.pb.h"
#include "muster/v1/job.pb.h"
#include "muster/v1/keys.pb.h"
#include "muster/v1/logs.pb.h"
#include "muster/v1/usage.pb.h"

namespace muster::rpc {

// A read-only ticket may make only the calls that read.
enum Access { kReads, kWrites };

template <typename RequestType, typename ResponseType, bool kManyRequests, bool kManyResponses>
struct Method {
  using Request = RequestType;
  using Response = ResponseType;
  static constexpr bool kClientStreams = kManyRequests;
  static constexpr bool kServerStreams = kManyResponses;

  absl::string_view name;
  Access access;
};

template <typename Request, typename Response>
using Unary = Method<Request, Response, false, false>;
template <typename Request, typename Response>
using ServerStream = Method<Request, Response, false, true>;
template <typename Request, typename Response>
using BidiStream = Method<Request, Response, true, true>;

inline constexpr Unary<v1::RegisterRequest, v1::RegisterResponse> kRegister{"Register", kWrites};
inline constexpr Unary<v1::LeaveRequest, v1::LeaveResponse> kLeave{"Leave", kWrites};
inline constexpr Unary<v1::GetClusterSpecRequest, v1::GetClusterSpecResponse> kGetClusterSpec{
    "GetClusterSpec", kReads};
inline constexpr Unary<v1::BroadcastRequest, v1::BroadcastResponse> kBroadcast{"Broadcast",
                                                                               kWrites};
inline constexpr Unary<v1::WaitRequest, v1::WaitResponse> kWait{"Wait", kReads};
inline constexpr Unary<v1::ReadRequest, v1::ReadResponse> kRead{"Read", kReads};
inline constexpr Unary<v1::BarrierRequest, v1::BarrierResponse> kBarrier{"Barrier", kWrites};
inline constexpr ServerStream<v1::WatchRequest, v1::WatchResponse> kWatch{"Watch", kReads};
inline constexpr BidiStream<v1::AgentReport, v1::AgentOrder> kControl{"Control", kWrites};
inline constexpr BidiStream<v1::UploadLogsRequest, v1::UploadLogsResponse> kUploadLogs{"UploadLogs",
                                                                                       kWrites};
inline constexpr ServerStream<v1::ReadLogsRequest, v1::ReadLogsResponse> kReadLogs{"ReadLogs",
                                                                                   kReads};
inline constexpr Unary<v1::CreateJobRequest, v1::CreateJobResponse> kCreateJob{"CreateJob",
                                                                               kWrites};
inline constexpr Unary<v1::ReportHostRequest, v1::ReportHostResponse> kReportHost{"ReportHost",
                                                                                  kWrites};
inline constexpr Unary<v1::SendInputRequest, v1::SendInputResponse> kSendInput{"SendInput",
                                                                               kWrites};
inline constexpr Unary<v1::GetJobRequest, v1::JobStatus> kGetJob{"GetJob", kReads};
inline constexpr ServerStream<v1::WatchJobRequest, v1::JobStatus> kWatchJob{"WatchJob", kReads};
inline constexpr Unary<v1::GetStacksRequest, v1::Stacks> kGetStacks{"GetStacks", kReads};
inline constexpr Unary<v1::ListJobsRequest, v1::ListJobsResponse> kListJobs{"ListJobs", kReads};
inline constexpr Unary<v1::GetServerStatsRequest, v1::ServerStats> kGetServerStats{"GetServerStats",
                                                                                   kReads};
inline constexpr Unary<v1::StopJobRequest, v1::StopJobResponse> kStopJob{"StopJob", kWrites};
inline constexpr Unary<v1::SignalJobRequest, v1::SignalJobResponse> kSignalJob{"SignalJob",
                                                                               kWrites};
inline constexpr Unary<v1::RemoveJobRequest, v1::RemoveJobResponse> kRemoveJob{"RemoveJob",
                                                                               kWrites};
inline constexpr Unary<v1::RevokeTicketRequest, v1::RevokeTicketResponse> kRevokeTicket{
    "RevokeTicket", kWrites};

inline constexpr std::tuple kAllMethods{
    kRegister,       kLeave,     kGetClusterSpec, kBroadcast,  kWait,        kRead,
    kBarrier,        kWatch,     kControl,        kUploadLogs, kReadLogs,    kCreateJob,
    kReportHost,     kSendInput, kGetJob,         kWatchJob,   kGetStacks,   kListJobs,
    kGetServerStats, kStopJob,   kSignalJob,      kRemoveJob,  kRevokeTicket};

}  // namespace muster::rpc
