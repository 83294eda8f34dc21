#include "service/core/job/calls.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/text.h"
#include "proto/limits.h"
#include "service/core/job/job_status.h"
#include "service/core/runtime/wire.h"

namespace muster {
namespace {

absl::Status CheckSignal(int signal) {
  if (signal > 0 && signal < NSIG) return absl::OkStatus();
  return InvalidArgument("signal: ", signal, " is not a signal's number");
}

// An ended job keeps no placements, but its status has the addresses.
v1::ClusterSpec SpecOf(const v1::JobStatus& status) {
  v1::ClusterSpec spec;
  int next = 0;
  for (const v1::Role& role : status.shape().roles()) {
    v1::ClusterSpec::Entry& entry = *spec.add_roles();
    entry.set_role(role.name());
    entry.set_kind(role.kind());
    for (; next < status.tasks_size() && status.tasks(next).task().role() == role.name(); ++next) {
      entry.add_addresses(status.tasks(next).address());
    }
  }
  return spec;
}

absl::Status Answer(Job& job, const Call& call, const google::protobuf::MessageLite& response,
                    Gate gate) {
  job.context().outbox.Answer(call.id, response, gate);
  return absl::OkStatus();
}

// The answer to an agent that comes after the job has ended.
v1::RegisterResponse FinalGreeting(Job& job) {
  v1::RegisterResponse response = DescribeJobToAgent(job.context());
  *response.mutable_verdict() = job.final_status().verdict();
  return response;
}

// The job must have a placed attempt.
void AnswerSpec(Job& job, CallId call, const v1::GetClusterSpecRequest& request) {
  const Attempt& attempt = *job.live()->lifecycle.attempt();
  const Member* member = job.live()->roster.Find(request.agent_id());
  v1::GetClusterSpecResponse response;
  response.set_job_id(job.record().id());
  response.set_attempt(job.context().attempt);
  *response.mutable_placement() = attempt.PlacementOf(member);
  Reply reply = {.call = call, .message = response.SerializeAsString()};
  if (request.whole()) reply.shared = AsField(response.kSpecFieldNumber, attempt.spec());
  job.context().outbox.Send(std::move(reply), std::max(job.live()->progress.attempt_gate(),
                                                       member != nullptr ? member->gate : kNoGate));
  job.context().calls.Remove(call);
}

}  // namespace

absl::Status HandleCall(Job& job, const Call& call, const v1::RegisterRequest& request) {
  if (job.ended()) return Answer(job, call, FinalGreeting(job), job.status_gate());
  ASSIGN_OR_RETURN(const Member* member,
                   job.live()->agents.Admit(request, call.peer_host, /*managed=*/false));
  return Answer(job, call, job.live()->streams.Greeting(*member), job.context().outbox.gate());
}

absl::Status HandleCall(Job& job, const Call& call, const v1::AgentReport& report) {
  if (job.ended()) {
    v1::AgentOrder order;
    *order.mutable_registered() = FinalGreeting(job);
    *order.mutable_verdict() = job.final_status().verdict();
    order.set_acknowledged(report.serial());
    return Answer(job, call, order, job.status_gate());
  }
  ASSIGN_OR_RETURN(const Member* member,
                   job.live()->agents.Admit(report.register_(), call.peer_host, /*managed=*/true));
  job.live()->streams.Open(call.id, *member, report);
  return absl::OkStatus();
}

absl::Status HandleCall(Job& job, const Call& call, const v1::LeaveRequest& request) {
  if (!job.ended()) RETURN_IF_ERROR(job.live()->agents.Leave(request));
  return Answer(job, call, v1::LeaveResponse(), job.context().outbox.gate());
}

absl::Status HandleCall(Job& job, const Call& call, const v1::GetClusterSpecRequest& request) {
  if (job.ended()) {
    const v1::JobStatus status = job.Status(/*brief=*/false);
    if (status.tasks().empty() || !request.agent_id().empty()) return job.failure();
    v1::GetClusterSpecResponse response;
    response.set_job_id(job.record().id());
    response.set_attempt(job.context().attempt);
    if (request.whole()) *response.mutable_spec() = SpecOf(status);
    return Answer(job, call, response, job.status_gate());
  }
  if (!request.agent_id().empty() && job.live()->roster.Find(request.agent_id()) == nullptr) {
    return absl::NotFoundError(absl::StrCat("job ", job.record().name(), " has no agent ",
                                            Quoted(request.agent_id()), "; call Register first"));
  }
  if (job.live()->lifecycle.attempt() != nullptr && (job.failure().ok() || request.has_attempt())) {
    AnswerSpec(job, call.id, request);
  } else {
    job.AwaitPlacement(call.id, job.context().timers.After(request.timeout_s()),
                       [&job, id = call.id, request] { AnswerSpec(job, id, request); });
  }
  return absl::OkStatus();
}

absl::Status HandleCall(Job& job, const Call& call, v1::BroadcastRequest request) {
  const std::vector<std::string> changed = job.keys().Broadcast(call.id, std::move(request));
  const auto is_url = [](const std::string& key) { return key.starts_with(kUrlKeys); };
  if (std::ranges::any_of(changed, is_url)) job.WakeWatchers();
  return absl::OkStatus();
}

absl::Status HandleCall(Job& job, const Call& call, const v1::WaitRequest& request) {
  job.keys().Wait(call.id, request);
  return absl::OkStatus();
}

absl::Status HandleCall(Job& job, const Call& call, const v1::ReadRequest& request) {
  job.keys().Read(call.id, request);
  return absl::OkStatus();
}

absl::Status HandleCall(Job& job, const Call& call, const v1::WatchRequest& request) {
  job.keys().Watch(call.id, request);
  return absl::OkStatus();
}

absl::Status HandleCall(Job& job, const Call& call, const v1::BarrierRequest& request) {
  // This answers every call to a job that has ended.
  if (job.barriers().AnswerAtOnce(call.id, request)) return absl::OkStatus();
  const absl::Time deadline = job.context().timers.After(request.timeout_s());
  const auto arrive = [&job, id = call.id, request, deadline] {
    job.barriers().Arrive(id, request, deadline, *job.live()->lifecycle.attempt());
  };
  if (job.live()->lifecycle.attempt() != nullptr) {
    arrive();
  } else {
    job.AwaitPlacement(call.id, deadline, arrive);
  }
  return absl::OkStatus();
}

absl::Status HandleCall(Job& job, const Call& call, const v1::ReportHostRequest& request) {
  if (!job.ended()) RETURN_IF_ERROR(job.live()->agents.ReportHost(request));
  return Answer(job, call, v1::ReportHostResponse(), job.context().outbox.gate());
}

absl::Status HandleCall(Job& job, const Call& call, const v1::SendInputRequest& request) {
  const std::string& launcher_id = job.record().launcher_id();
  if (launcher_id.empty() || request.launcher_id() != launcher_id) {
    return absl::PermissionDeniedError("only the job's launcher may send it input");
  }
  const v1::Input& input = request.input();
  if (std::ssize(input.data()) > kMaxInputBytes || input.offset() < 0 ||
      input.offset() > int64_t{1} << 62) {
    return absl::OutOfRangeError(absl::StrCat("input: a call takes at most ", kMaxInputBytes,
                                              " bytes, at an offset from 0 to 2^62"));
  }
  if (job.ended()) return job.failure();
  job.live()->streams.SendInput(call.id, input);
  return absl::OkStatus();
}

absl::Status HandleCall(Job& job, const Call& call, const v1::GetJobRequest& request) {
  return Answer(job, call, request.brief() ? job.BoundedStatus() : job.Status(/*brief=*/false),
                job.status_gate());
}

absl::Status HandleCall(Job& job, const Call& call, const v1::WatchJobRequest& /*request*/) {
  if (job.ended()) return Answer(job, call, job.Status(/*brief=*/true), job.status_gate());
  job.Watch(call.id);
  return absl::OkStatus();
}

absl::Status HandleCall(Job& job, const Call& call, const v1::GetStacksRequest& request) {
  const std::string& name = job.record().name();
  if (job.ended()) return absl::FailedPreconditionError("job " + name + " has ended");
  AttemptRunner* runner = job.live()->lifecycle.runner();
  if (runner == nullptr) {
    return absl::FailedPreconditionError(
        "the tasks of job " + name +
        " have not started yet; 'muster status' shows what they wait for");
  }
  return job.stack_calls().Begin(call, request, *runner, job.barriers());
}

absl::Status HandleCall(Job& job, const Call& call, const v1::StopJobRequest& request) {
  const int signal = request.signal() != 0 ? request.signal() : SIGTERM;
  RETURN_IF_ERROR(CheckSignal(signal));
  v1::StopJobResponse response;
  response.set_job_id(job.record().id());
  if (job.ended()) return Answer(job, call, response, job.context().outbox.gate());
  job.live()->lifecycle.Stop(signal, request.force(), Printable(request.reason().substr(0, 1024)));
  return Answer(job, call, response, job.live()->progress.BatchGate());
}

absl::Status HandleCall(Job& job, const Call& call, const v1::SignalJobRequest& request) {
  RETURN_IF_ERROR(CheckSignal(request.signal()));
  if (request.request_id().empty() || request.request_id().size() > kMaxIdBytes) {
    return InvalidArgument("request_id must have 1 to ", kMaxIdBytes, " bytes");
  }
  const std::string& name = job.record().name();
  if (job.ended()) return absl::FailedPreconditionError("job " + name + " has ended");
  AttemptRunner* runner = job.live()->lifecycle.runner();
  if (runner == nullptr || !job.live()->progress->commands_started()) {
    return absl::FailedPreconditionError("the commands of job " + name + " have not started yet");
  }
  RETURN_IF_ERROR(runner->Signal(request));
  return Answer(job, call, v1::SignalJobResponse(), job.live()->progress.BatchGate());
}

}  // namespace muster
