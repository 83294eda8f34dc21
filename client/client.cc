#include "client/client.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/numbers.h"
#include "base/getenv.h"
#include "base/random_id.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "client/backoff.h"
#include "proto/limits.h"

namespace muster {
namespace {

absl::StatusOr<std::optional<int>> NumberVariable(const char* name) {
  const std::string text = GetEnv(name);
  int number = 0;
  if (text.empty()) return std::nullopt;
  if (absl::SimpleAtoi(text, &number) && number >= 0) return number;
  return InvalidArgument(name, " is ", Quoted(text), ", not a number; unset it outside a task");
}

// The protocol reads 0 as no limit, so the shortest wait is a little longer.
double TimeoutSeconds(absl::Duration timeout) {
  if (timeout == Client::kForever) return 0;
  return absl::ToDoubleSeconds(std::max(timeout, absl::Microseconds(1)));
}

// Sets the job, the attempt and the request id, where the request has the field and leaves it
// empty.
template <typename Request>
void FillIn(Request& request, const Caller& caller) {
  if constexpr (requires { request.job(); }) {
    if (request.job().empty()) request.set_job(caller.job);
  }
  if constexpr (requires { request.has_attempt(); }) {
    if (!request.has_attempt() && caller.attempt) request.set_attempt(*caller.attempt);
  }
  if constexpr (requires { request.request_id(); }) {
    if (request.request_id().empty()) request.set_request_id(RandomId());
  }
}

// Reads a server stream until it ends or `on_response` returns false. `on_response` must keep
// `request` at the place from which to resume after a lost connection.
template <typename Response, typename Request, typename OnResponse>
absl::Status Follow(const Client& client, rpc::ServerStream<Request, Response> method,
                    const Request& request, OnResponse on_response) {
  Backoff backoff;
  while (true) {
    const auto stream = client.connection()->Open(method);
    stream->Write(request);
    for (Response response; stream->Read(response);) {
      if (!on_response(response)) return absl::OkStatus();
      backoff.Reset();
    }
    if (absl::Status status = stream->Finish(); !absl::IsUnavailable(status)) return status;
    // A unary call waits for the server to return, for as long as the caller allows.
    RETURN_IF_ERROR(client.ForJob(request.job()).GetJob(/*brief=*/true).status());
    RETURN_IF_ERROR(client.connection()->Sleep(backoff.Next()));
  }
}

}  // namespace

absl::StatusOr<Caller> Caller::FromEnvironment() {
  Caller caller{.job = GetEnv("MUSTER_JOB")};
  ASSIGN_OR_RETURN(caller.attempt, NumberVariable("MUSTER_ATTEMPT"));
  ASSIGN_OR_RETURN(const std::optional<int> index, NumberVariable("MUSTER_TASK_INDEX"));
  if (index) caller.task = MakeTaskId(GetEnv("MUSTER_ROLE"), *index);
  if (const std::string window = GetEnv("MUSTER_RECONNECT_WINDOW"); !window.empty()) {
    const absl::StatusOr<absl::Duration> timeout = ParseDuration(window);
    RETURN_IF_ERROR(Annotate(timeout.status(), "MUSTER_RECONNECT_WINDOW"));
    caller.patience = *timeout;
  }
  return caller;
}

Client::Client(const Ticket& ticket, Caller caller)
    : Client(std::make_shared<Connection>(ticket), std::move(caller)) {}

Client::Client(std::shared_ptr<Connection> connection, Caller caller)
    : connection_(std::move(connection)), caller_(std::move(caller)) {}

absl::StatusOr<Client> Client::FromEnvironment() {
  const std::string path = GetEnv("MUSTER_TICKET");
  if (path.empty()) {
    return absl::FailedPreconditionError(
        "MUSTER_TICKET is not set; run this as a task, or set it to the path of a ticket");
  }
  ASSIGN_OR_RETURN(const Ticket ticket, ReadTicket(path));
  ASSIGN_OR_RETURN(Caller caller, Caller::FromEnvironment());
  return Client(ticket, std::move(caller));
}

Client Client::ForJob(std::string job) const {
  return {connection_, {.job = std::move(job), .patience = caller_.patience}};
}

template <typename Request, typename Response>
absl::StatusOr<Response> Client::Call(rpc::Unary<Request, Response> method, Request request,
                                      absl::Duration timeout) const {
  FillIn(request, caller_);
  if constexpr (requires { request.timeout_s(); }) request.set_timeout_s(TimeoutSeconds(timeout));
  return connection_->Call(method, request, std::min(caller_.patience, timeout));
}

absl::StatusOr<v1::RegisterResponse> Client::Register(v1::RegisterRequest request) {
  if (!request.agent_id().empty()) agent_id_ = request.agent_id();
  if (agent_id_.empty()) agent_id_ = RandomId();
  request.set_agent_id(agent_id_);
  request.set_protocol(kProtocolVersion);
  auto response = Call(rpc::kRegister, std::move(request));
  if (response.ok()) caller_.job = response->job_id();
  return response;
}

absl::StatusOr<v1::Placement> Client::AwaitPlacement(absl::Duration timeout) {
  caller_.attempt.reset();
  v1::GetClusterSpecRequest request;
  request.set_agent_id(agent_id_);
  ASSIGN_OR_RETURN(auto response, Call(rpc::kGetClusterSpec, std::move(request), timeout));
  const auto& assignments = response.placement().assignments();
  caller_.job = response.job_id();
  caller_.attempt = response.attempt();
  caller_.task = assignments.empty() ? std::nullopt : std::optional(assignments[0].task());
  return std::move(*response.mutable_placement());
}

absl::Status Client::Leave(int exit_code, absl::string_view message) const {
  v1::LeaveRequest request;
  request.set_agent_id(agent_id_);
  request.set_exit_code(exit_code);
  request.set_message(Printable(message));
  return Call(rpc::kLeave, std::move(request)).status();
}

absl::StatusOr<v1::GetClusterSpecResponse> Client::Spec(absl::Duration timeout) const {
  v1::GetClusterSpecRequest request;
  request.set_agent_id(agent_id_);
  request.set_whole(true);
  return Call(rpc::kGetClusterSpec, std::move(request), timeout);
}

absl::Status Client::Broadcast(absl::string_view key, std::string value) const {
  std::vector<v1::Change> changes(1);
  changes[0].set_key(std::string(key));
  changes[0].set_value(std::move(value));
  return Broadcast(std::move(changes)).status();
}

absl::StatusOr<v1::BroadcastResponse> Client::Broadcast(std::vector<v1::Change> changes) const {
  v1::BroadcastRequest request;
  for (v1::Change& change : changes) *request.add_changes() = std::move(change);
  return Call(rpc::kBroadcast, std::move(request));
}

absl::StatusOr<std::string> Client::Wait(absl::string_view key, absl::Duration timeout) const {
  ASSIGN_OR_RETURN(std::vector<std::string> values, WaitAll({std::string(key)}, timeout));
  return std::move(values[0]);
}

absl::StatusOr<std::vector<std::string>> Client::WaitAll(const std::vector<std::string>& keys,
                                                         absl::Duration timeout) const {
  v1::WaitRequest request;
  for (const std::string& key : keys) request.add_keys(key);
  ASSIGN_OR_RETURN(auto response, Call(rpc::kWait, std::move(request), timeout));
  auto& values = *response.mutable_values();
  if (std::cmp_not_equal(values.size(), keys.size())) {
    return absl::InternalError("the server did not answer with one value for each key");
  }
  return std::vector<std::string>(std::make_move_iterator(values.begin()),
                                  std::make_move_iterator(values.end()));
}

absl::StatusOr<v1::ReadResponse> Client::Read(v1::ReadRequest request) const {
  return Call(rpc::kRead, std::move(request));
}

absl::Status Client::Barrier(absl::string_view name, absl::Duration timeout,
                             const TaskRanges& participants) const {
  if (!caller_.task) return InvalidArgument("only a task can wait at a barrier; set Caller::task");
  v1::BarrierRequest request;
  request.set_name(std::string(name));
  *request.mutable_task() = *caller_.task;
  *request.mutable_participants() = participants;
  return Call(rpc::kBarrier, std::move(request), timeout).status();
}

absl::Status Client::Watch(absl::string_view prefix,
                           const std::function<bool(const v1::Entry&)>& on_entry) const {
  // By the time it resumes, a name might mean a later run.
  ASSIGN_OR_RETURN(const v1::JobStatus job, GetJob(/*brief=*/true));
  v1::WatchRequest request;
  request.set_job(job.id());
  request.set_prefix(std::string(prefix));
  FillIn(request, caller_);
  return Follow(*this, rpc::kWatch, request, [&](const v1::WatchResponse& response) {
    request.set_attempt(response.attempt());
    request.set_after_revision(response.revision());
    return std::all_of(response.entries().begin(), response.entries().end(), std::cref(on_entry));
  });
}

absl::StatusOr<std::string> Client::CreateJob(v1::CreateJobRequest request) const {
  if (request.id().empty()) request.set_id(RandomId(/*bytes=*/6));
  if (request.launcher_id().empty()) request.set_launcher_id(RandomId());
  std::string id = request.id();
  RETURN_IF_ERROR(Call(rpc::kCreateJob, std::move(request)).status());
  return id;
}

absl::Status Client::ReportHost(v1::ReportHostRequest request) const {
  return Call(rpc::kReportHost, std::move(request)).status();
}

absl::Status Client::SendInput(v1::SendInputRequest request) const {
  return Call(rpc::kSendInput, std::move(request)).status();
}

absl::StatusOr<v1::JobStatus> Client::GetJob(bool brief) const {
  v1::GetJobRequest request;
  request.set_brief(brief);
  return Call(rpc::kGetJob, std::move(request));
}

absl::StatusOr<v1::Stacks> Client::Stacks(v1::GetStacksRequest request) const {
  return Call(rpc::kGetStacks, std::move(request));
}

absl::StatusOr<std::vector<v1::JobStatus>> Client::ListJobs(bool only_live) const {
  v1::ListJobsRequest request;
  request.set_only_live(only_live);
  ASSIGN_OR_RETURN(auto response, Call(rpc::kListJobs, std::move(request)));
  auto& jobs = *response.mutable_jobs();
  return std::vector<v1::JobStatus>(std::make_move_iterator(jobs.begin()),
                                    std::make_move_iterator(jobs.end()));
}

absl::StatusOr<v1::ServerStats> Client::ServerStats() const {
  return Call(rpc::kGetServerStats, v1::GetServerStatsRequest());
}

absl::StatusOr<v1::JobStatus> Client::AwaitEnd(
    const std::function<void(const v1::JobStatus&)>& on_change) const {
  v1::WatchJobRequest request;
  FillIn(request, caller_);
  v1::JobStatus last;
  RETURN_IF_ERROR(Follow(*this, rpc::kWatchJob, request, [&](v1::JobStatus& job) {
    last = std::move(job);
    request.set_job(last.id());
    if (on_change) on_change(last);
    return !last.has_verdict();
  }));
  if (!last.has_verdict()) return absl::InternalError("the server ended the watch before the job");
  return last;
}

absl::StatusOr<std::string> Client::Stop(v1::StopJobRequest request) const {
  ASSIGN_OR_RETURN(const auto response, Call(rpc::kStopJob, std::move(request)));
  return response.job_id();
}

absl::Status Client::Signal(int signal, const TaskRanges& tasks) const {
  v1::SignalJobRequest request;
  request.set_signal(signal);
  *request.mutable_tasks() = tasks;
  return Call(rpc::kSignalJob, std::move(request)).status();
}

absl::Status Client::Remove() const {
  return Call(rpc::kRemoveJob, v1::RemoveJobRequest()).status();
}

}  // namespace muster
