// The calls on one job, as service.proto specifies them.
#include <csignal>
#include <utility>

#include "base/text.h"
#include "proto/limits.h"
#include "service/core/job.h"
#include "service/core/job_status.h"
#include "service/core/wire.h"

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

}  // namespace

template <typename Request>
absl::Status Job::CheckAttempt(const Request& request) const {
  if (!request.has_attempt() || request.attempt() == attempt_) return absl::OkStatus();
  if (request.attempt() > attempt_ || request.attempt() < 0) {
    return InvalidArgument("attempt: job ", record_.name(), " is in attempt ", attempt_, ", not ",
                           request.attempt());
  }
  for (const v1::Verdict& verdict :
       ended() ? brief_.earlier_attempts() : live_->lifecycle.journal()->earlier_attempts()) {
    if (verdict.attempt() == request.attempt()) {
      return AttemptOver(request.attempt(), verdict.summary());
    }
  }
  return AttemptOver(request.attempt(), absl::StrCat("attempt ", attempt_, " has taken its place"));
}

v1::RegisterResponse Job::LateGreeting() const {
  v1::RegisterResponse response;
  response.set_job_id(record_.id());
  response.set_job_name(record_.name());
  response.set_attempt(attempt_);
  *response.mutable_shape() = record_.shape();
  *response.mutable_policy() = record_.policy();
  *response.mutable_verdict() = brief_.verdict();
  return response;
}

absl::Status Job::Register(const Call& call, const v1::RegisterRequest& request) {
  if (ended()) {
    context_.outbox.Answer(call.id, LateGreeting(), status_gate_);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const Member* member, live_->lifecycle.Admit(request, call.peer_host, false));
  context_.outbox.Answer(call.id, live_->streams.Greeting(*member), context_.outbox.gate());
  return absl::OkStatus();
}

absl::Status Job::OpenControl(const Call& call, const v1::AgentReport& report) {
  if (ended()) {
    v1::AgentOrder order;
    *order.mutable_registered() = LateGreeting();
    *order.mutable_verdict() = brief_.verdict();
    order.set_acknowledged(report.serial());
    context_.outbox.Answer(call.id, order, status_gate_);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(Member * member,
                   live_->lifecycle.Admit(report.register_(), call.peer_host, true));
  live_->streams.Open(call.id, *member);
  context_.waiters.Deliver(call.id, report);
  return absl::OkStatus();
}

absl::Status Job::Handle(CallId call, const v1::LeaveRequest& request) {
  if (!ended()) RETURN_IF_ERROR(live_->lifecycle.Leave(request));
  context_.outbox.Answer(call, v1::LeaveResponse(), context_.outbox.gate());
  return absl::OkStatus();
}

void Job::AwaitPlacement(CallId call, absl::Time deadline, std::function<void()> resume) {
  awaiting_placement_[call] = std::move(resume);
  const auto awaited = [this] {
    if (live_->lifecycle.gatherer() == nullptr) return std::string("the next attempt");
    if (shortfall_.text.empty()) UpdateShortfall();
    return "the cluster spec: " + shortfall_.text;
  };
  context_.waiters.Hold(call, deadline, awaited, [this, call] { awaiting_placement_.erase(call); });
}

absl::Status Job::Handle(CallId call, const v1::GetClusterSpecRequest& request) {
  RETURN_IF_ERROR(CheckAttempt(request));
  if (ended()) {
    if (end_.status().tasks().empty() || !request.agent_id().empty()) return failure_;
    v1::GetClusterSpecResponse response;
    response.set_job_id(record_.id());
    response.set_attempt(attempt_);
    if (request.whole()) *response.mutable_spec() = SpecOf(end_.status());
    context_.outbox.Answer(call, response, status_gate_);
    return absl::OkStatus();
  }
  if (!request.agent_id().empty() &&
      live_->lifecycle.roster().Find(request.agent_id()) == nullptr) {
    return absl::NotFoundError(absl::StrCat("job ", record_.name(), " has no agent ",
                                            Quoted(request.agent_id()), "; call Register first"));
  }
  if (live_->lifecycle.attempt() != nullptr && (failure_.ok() || request.has_attempt())) {
    AnswerSpec(call, request);
  } else {
    AwaitPlacement(call, context_.timers.After(request.timeout_s()),
                   [this, call, request] { AnswerSpec(call, request); });
  }
  return absl::OkStatus();
}

void Job::AnswerSpec(CallId call, const v1::GetClusterSpecRequest& request) {
  const Attempt& attempt = *live_->lifecycle.attempt();
  const Member* member = live_->lifecycle.roster().Find(request.agent_id());
  v1::GetClusterSpecResponse response;
  response.set_job_id(record_.id());
  response.set_attempt(attempt_);
  *response.mutable_placement() = attempt.PlacementOf(member);
  std::string message = response.SerializeAsString();
  if (request.whole()) message += AsField(response.kSpecFieldNumber, attempt.spec());
  context_.outbox.Send(
      {.call = call, .message = std::move(message)},
      std::max(live_->lifecycle.wants_gate(), member != nullptr ? member->stored : 0));
  context_.waiters.Remove(call);
}

absl::Status Job::Handle(CallId call, v1::BroadcastRequest request) {
  RETURN_IF_ERROR(CheckAttempt(request));
  for (const std::string& key : keys_->Broadcast(call, std::move(request))) {
    if (absl::StartsWith(key, kUrlKeys)) StatusChanged();
  }
  return absl::OkStatus();
}

absl::Status Job::Handle(CallId call, const v1::WaitRequest& request) {
  RETURN_IF_ERROR(CheckAttempt(request));
  keys_->Wait(call, request);
  return absl::OkStatus();
}

absl::Status Job::Handle(CallId call, const v1::ReadRequest& request) {
  RETURN_IF_ERROR(CheckAttempt(request));
  keys_->Read(call, request);
  return absl::OkStatus();
}

absl::Status Job::Handle(CallId call, const v1::WatchRequest& request) {
  RETURN_IF_ERROR(CheckAttempt(request));
  keys_->Watch(call, request);
  return absl::OkStatus();
}

absl::Status Job::Handle(CallId call, const v1::BarrierRequest& request) {
  RETURN_IF_ERROR(CheckAttempt(request));
  if (barriers_->AnswerAtOnce(call, request)) return absl::OkStatus();
  const absl::Time deadline = context_.timers.After(request.timeout_s());
  const auto arrive = [this, call, request, deadline] {
    barriers_->Arrive(call, request, deadline, *live_->lifecycle.attempt());
  };
  if (live_->lifecycle.attempt() != nullptr) {
    arrive();
  } else {
    AwaitPlacement(call, deadline, arrive);
  }
  return absl::OkStatus();
}

absl::Status Job::Handle(CallId call, const v1::ReportHostRequest& request) {
  if (!ended()) RETURN_IF_ERROR(live_->lifecycle.ReportHost(request));
  context_.outbox.Answer(call, v1::ReportHostResponse(), context_.outbox.gate());
  return absl::OkStatus();
}

absl::Status Job::Handle(CallId call, const v1::SendInputRequest& request) {
  if (record_.launcher_id().empty() || request.launcher_id() != record_.launcher_id()) {
    return absl::PermissionDeniedError("only the job's launcher may send it input");
  }
  const v1::Input& input = request.input();
  if (static_cast<int64_t>(input.data().size()) > kMaxInputBytes || input.offset() < 0 ||
      input.offset() > int64_t{1} << 62) {
    return absl::OutOfRangeError(
        absl::StrCat("input: a call takes at most ", kMaxInputBytes, " bytes, at a real offset"));
  }
  if (ended()) return failure_;
  live_->streams.SendInput(call, input);
  return absl::OkStatus();
}

absl::Status Job::Handle(CallId call, const v1::GetJobRequest& request) {
  context_.outbox.Answer(call, Status(request.brief()), status_gate_);
  return absl::OkStatus();
}

absl::Status Job::Handle(CallId call, const v1::WatchJobRequest& /*request*/) {
  if (ended()) {
    context_.outbox.Answer(call, Status(true), status_gate_);
    return absl::OkStatus();
  }
  watchers_.insert(call);
  const auto next = [this] {
    return Waiters::Next{.message = QuickStatus().SerializeAsString(), .gate = status_gate_};
  };
  context_.waiters.Stream(call, next, [this, call] { watchers_.erase(call); });
  return absl::OkStatus();
}

absl::Status Job::Handle(CallId call, const v1::StopJobRequest& request) {
  const int signal = request.signal() != 0 ? request.signal() : SIGTERM;
  RETURN_IF_ERROR(CheckSignal(signal));
  if (!ended()) {
    live_->lifecycle.Stop(signal, request.force(), Printable(request.reason().substr(0, 1024)));
    // Whatever the stop leads to is written in this same batch.
    live_->lifecycle.journal().Edit();
    live_->lifecycle.journal().Save();
  }
  v1::StopJobResponse response;
  response.set_job_id(record_.id());
  context_.outbox.Answer(call, response, context_.outbox.gate());
  return absl::OkStatus();
}

absl::Status Job::Handle(CallId call, const v1::SignalJobRequest& request) {
  RETURN_IF_ERROR(CheckSignal(request.signal()));
  if (request.request_id().empty() || request.request_id().size() > kMaxIdBytes) {
    return InvalidArgument("request_id must have 1 to ", kMaxIdBytes, " bytes");
  }
  if (ended()) return absl::FailedPreconditionError("job " + record_.name() + " has ended");
  RETURN_IF_ERROR(live_->lifecycle.Signal(request));
  context_.outbox.Answer(call, v1::SignalJobResponse(), live_->lifecycle.journal().Save());
  return absl::OkStatus();
}

}  // namespace muster
