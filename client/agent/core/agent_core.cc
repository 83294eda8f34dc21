#include "client/agent/core/agent_core.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/address.h"
#include "base/signals.h"
#include "base/units.h"
#include "client/own_verdict.h"
#include "glog/logging.h"
#include "proto/limits.h"
#include "proto/shape.h"

namespace muster {
namespace {

// A connected server may leave a task's last output unacknowledged for this long.
constexpr absl::Duration kDrainTimeout = absl::Seconds(60);
// This shorter time applies after a kill, and to the last report of an agent that leaves.
constexpr absl::Duration kExitTimeout = absl::Seconds(5);
// As AgentReport.leaving_signal, this says that the agent has lost the server.
constexpr int kLostServer = -1;
constexpr int kMostVerdictNotes = 20;

// Whether the server itself said no, and would say so again.
bool IsRefusal(const absl::Status& status) {
  using enum absl::StatusCode;
  constexpr auto kTransient = std::to_array(
      {kOk, kUnavailable, kCancelled, kUnknown, kInternal, kDeadlineExceeded, kResourceExhausted});
  return std::ranges::count(kTransient, status.code()) == 0;
}

// gRPC gives the errno of a failed connect only as text.
bool NobodyListens(const absl::Status& status) {
  return absl::StrContains(status.message(), std::strerror(ECONNREFUSED)) ||
         absl::StrContains(status.message(), std::strerror(ENOENT));
}

}  // namespace

AgentCore::AgentCore(const AgentPlan& plan, v1::RegisterRequest registration,
                     std::string server_address, absl::Time now)
    : plan_(plan),
      server_address_(std::move(server_address)),
      register_timeout_(absl::Seconds(WithDefaults(plan.policy()).register_timeout_s())),
      context_{.now = now},
      signal_policy_({plan.signal_map().begin(), plan.signal_map().end()}),
      register_by_(now + register_timeout_),
      lease_(context_, IsUnixAddress(server_address_)),
      witness_(context_, registration.witness().key()),
      slots_(context_, plan, job_, lease_, registration.offer().slots_size()),
      reporter_(context_, slots_, lease_, std::move(registration)) {}

void AgentCore::HostWasSuspended(absl::Duration duration) {
  VLOG(1) << "the host was suspended for " << duration;
  register_by_ -= duration;
  lease_.DeductSuspension(duration);
  if (registered_) reporter_.SendHeartbeatNow();
}

void AgentCore::SignalReceived(int signal) {
  using enum SignalPolicy::Action;
  const SignalPolicy::Decision decision = signal_policy_.Decide(signal, context_.now);
  VLOG(1) << "decided to " << decision.ToString();
  if (decision.action == kRelay) {
    for (Slot& slot : slots_.slots()) slot.Signal(decision.signal);
  }
  if (!decision.asks_to_stop()) return;
  ++stop_requests_;
  LeaveOnSignal(decision.signal);
  if (decision.action == kKill) slots_.Stop(v1::Assignment::KILL, decision.signal);
  if (decision.action >= kAbandon) slots_.Stop(v1::Assignment::ABANDON, decision.signal);
}

void AgentCore::LauncherOrderedStop(const v1::StopJobRequest& request) {
  VLOG(1) << "the launcher has stopped the job " << request.reason();
  ++stop_requests_;
  stopped_by_launcher_ = true;
  const int signal = request.signal();
  LeaveOnSignal(signal);
  reporter_.AskToStopJob();
  if (request.force() == v1::StopJobRequest::KILL) slots_.Stop(v1::Assignment::KILL, signal);
  if (request.force() == v1::StopJobRequest::ABANDON) slots_.Stop(v1::Assignment::ABANDON, signal);
}

void AgentCore::StreamOpened(const std::string& own_host, const std::string& server_host) {
  VLOG(1) << "opening a control stream to " << server_address_;
  reporter_.StreamOpened(own_host, server_host);
}

void AgentCore::OrderReceived(v1::AgentOrder order) {
  if (order.has_registered()) Registered(order.registered());
  if (!connected_at_) return;
  const bool has_verdict = order.has_verdict() || order.registered().has_verdict();
  // This comes first, since a renewal would thaw the tasks of an attempt that is over.
  slots_.AbandonBefore(
      std::max({order.attempt(), order.registered().attempt(), order.wanted().attempt()}));
  if (!has_verdict) Acknowledged(std::max(order.acknowledged(), reporter_.first_serial()));
  AgentEffects& effects = context_.effects;
  if (order.health_check() != 0 && order.health_check() != last_health_check_ && !result_) {
    effects.check_health = last_health_check_ = order.health_check();
  }
  if (order.has_wanted() && order.wanted().attempt() >= wanted().attempt()) {
    lease_.SetWitnesses(order.wanted().attempt(), order.wanted().witnesses());
    witness_.SetWanted(order.wanted().attempt(), order.wanted().witnesses());
    slots_.SetWanted(std::move(*order.mutable_wanted()));
  }
  if (order.has_input()) effects.input.push_back(std::move(*order.mutable_input()));
  if (!order.waiting_for().empty()) effects.waiting_for.push_back(order.waiting_for());
  for (const v1::Notice& notice : order.notices()) {
    if (notice.number() > last_notice_) effects.notices.push_back(notice.text());
    last_notice_ = std::max(last_notice_, notice.number());
  }
  if (order.has_verdict()) {
    VerdictReceived(order.verdict());
  } else if (order.registered().has_verdict()) {
    VerdictReceived(order.registered().verdict());
  }
}

void AgentCore::Acknowledged(int64_t serial) {
  if (lease_.Acknowledge(serial)) redialer_.Answered(absl::Seconds(job_.heartbeat_s()));
}

void AgentCore::ServerPortReached() {
  lease_.NoteContact();
  redialer_.PortReached();
}

void AgentCore::DatagramReceived(const Datagram& datagram) {
  if (witness_.Receive(datagram)) return;
  const bool had_promised = !lease_.Promise().empty();
  lease_.Receive(datagram);
  if (!had_promised && !lease_.Promise().empty()) ReportWitnessing();
}

void AgentCore::ReportWitnessing() {
  v1::WitnessReport report;
  report.set_attempt(wanted().attempt());
  for (const int host : lease_.Promise()) report.add_promised(host);
  for (const int host : witness_.dismissed()) report.add_dismissed(host);
  reporter_.SetWitnessReport(std::move(report));
}

void AgentCore::Registered(const v1::RegisterResponse& job) {
  VLOG(1) << "registered with job " << job.job_id() << " in attempt " << job.attempt();
  if (!registered_) {
    context_.effects.registered = true;
  } else if (failed_streams_ > 1) {
    context_.effects.notices.emplace_back("the server answers again");
  }
  registered_ = true;
  job_ = job;
  connected_at_ = context_.now;
  failed_streams_ = 0;
  last_failure_ = absl::OkStatus();
  if (!job.has_verdict()) lease_.Registered(job);
  reporter_.Registered(job);
}

void AgentCore::VerdictReceived(const v1::Verdict& verdict) {
  VLOG(1) << "the job has ended with code " << verdict.exit_code() << ": " << verdict.summary();
  job_ended_ = true;
  connected_at_.reset();
  reporter_.StreamEnded();
  // An agent that was told to stop never succeeds.
  if (result_ && verdict.exit_code() == 0) return;
  result_ = verdict;
  result_is_servers_ = true;
  slots_.Stop(v1::Assignment::STOP, SIGTERM);
}

void AgentCore::StreamEnded(const absl::Status& why) {
  if (job_ended_) return;
  VLOG(1) << "the control stream has ended: " << why;
  reporter_.StreamEnded();
  connected_at_.reset();
  last_failure_ = why;
  ++failed_streams_;
  context_.effects.reconnect = true;
  if (result_) return;

  // An agent that brings no shape waits for another to create the job.
  const bool awaits_job = !registered_ && absl::IsNotFound(why) && plan_.shape().roles().empty() &&
                          !plan_.embedded_server();
  const bool refused = IsRefusal(why) && !awaits_job;
  const bool server_cannot_return = plan_.embedded_server() || (registered_ && !job_.durable());
  if (refused && !registered_) {
    Leave(SIGTERM, why);
  } else if (refused && absl::IsNotFound(why)) {
    GiveUpOnServer(absl::StrCat("the server no longer has job ", job_.job_name(), " (",
                                job_.job_id(), "), so ", host_name(), " stopped its tasks"));
  } else if (refused) {
    GiveUpOnServer(absl::StrCat("the server no longer accepts ", host_name(), ": ", why.message()));
  } else if (server_cannot_return && NobodyListens(why)) {
    GiveUpOnServer("the job's launcher is gone, and its server with it");
  } else if (failed_streams_ == 2) {  // One failure may be no more than a broken connection.
    const absl::Duration left = registered_ ? lease_.Left() : register_by_ - context_.now;
    context_.effects.notices.push_back(
        registered_
            ? absl::StrCat(host_name(),
                           " has lost contact with the server; its tasks keep running for up to ",
                           HumanDuration(left), " while it tries again: ", why.message())
            : absl::StrCat("waiting for up to ", HumanDuration(left),
                           " to join the job: ", why.message()));
  }
}

void AgentCore::KeeperReported(int slot, const KeeperReport& report) {
  SlotAt(slot).KeeperReported(report.state());
  if (report.lease_expired()) GiveUpOnLease();
  if (report.terminated()) LeaveOnSignal(SIGTERM);
}

void AgentCore::KeeperLost(int slot, const std::string& how, std::string stderr_tail) {
  SlotAt(slot).KeeperLost(how, std::move(stderr_tail));
}

void AgentCore::OrphansKilled(const std::string& survivors) {
  for (Slot& slot : slots_.slots()) slot.OrphansKilled(survivors);
}

void AgentCore::StreamStored(int attempt, const v1::TaskId& task, int64_t dropped_bytes) {
  if (attempt != slots_.attempt()) return;
  for (Slot& slot : slots_.slots()) {
    if (slot.task().index() == task.index() && slot.task().role() == task.role()) {
      slot.StreamStored(dropped_bytes);
    }
  }
}

void AgentCore::DevicesLocked(const v1::Inventory* inventory) {
  VLOG_IF(1, inventory != nullptr) << "another job holds one of the assigned devices";
  if (wanted().proposal() != 0) reporter_.AnswerProposal(wanted().proposal(), inventory);
}

void AgentCore::AdvanceLease() {
  lease_.Advance(slots_.busy());
  if (witness_.Advance()) ReportWitnessing();
  redialer_.Advance();
  if (!lease_.TakeChanged() || !registered_) return;
  const bool thaws = frozen_at_ <= context_.now && context_.now < lease_.until();
  if (thaws && slots_.busy() && !slots_.killing()) {
    context_.effects.notices.push_back(absl::StrCat(
        host_name(),
        " froze its tasks while it had no contact with the server, and has now resumed them"));
  }
  frozen_at_ = lease_.until();
  const KeeperOrder order = lease_.ForKeeper();
  for (Slot& slot : slots_.slots()) slot.SetLease(order);
}

absl::Time AgentCore::FrozenForGoodAt() const {
  const bool can_be_killed = std::ranges::any_of(slots_.slots(), [](const Slot& slot) {
    return slot.busy() && slot.want() < v1::Assignment::KILL;
  });
  const bool server_is_done = job_ended_ || gave_up_on_server_;
  return server_is_done && can_be_killed ? lease_.until() : absl::InfiniteFuture();
}

AgentEffects AgentCore::TakeEffects() {
  AdvanceLease();
  CheckTimeouts();
  slots_.Advance();
  reporter_.Advance();
  if (result_ && !slots_.busy()) exit_by_ = std::min(exit_by_, context_.now + kExitTimeout);
  return std::exchange(context_.effects, {});
}

void AgentCore::CheckTimeouts() {
  if (lease_.Expired()) GiveUpOnLease();
  if (context_.now >= FrozenForGoodAt()) slots_.Stop(v1::Assignment::KILL, SIGKILL);
  if (!registered_ && context_.now >= register_by_) {
    Leave(SIGTERM, OwnVerdict(v1::Verdict::REGISTER_TIMEOUT, kExitGaveUp,
                              absl::StrCat(host_name(), " could not join the job at ",
                                           server_address_, " within ",
                                           HumanDuration(register_timeout_), LastFailureSuffix())));
  }
  // A slot whose output the shell has yet to end may have nothing to wait for.
  if (!context_.effects.end_output.empty()) return;
  for (Slot& slot : slots_.slots()) {
    if (context_.now < DrainDeadline(slot)) continue;
    slot.GiveUpDraining(connected_at_ ? "the server did not take it in time"
                                      : "the server is out of reach");
  }
}

absl::Time AgentCore::DrainDeadline(const Slot& slot) const {
  if (slot.stage() != Slot::Stage::kDraining) return absl::InfiniteFuture();
  if (!connected_at_) return result_ ? slot.stage_since() : absl::InfiniteFuture();
  const absl::Time since = std::max({*connected_at_, upload_progress_at_, slot.stage_since()});
  const absl::Duration timeout =
      slots_.killing() || stopped_by_launcher_ || lease_.Expired() ? kExitTimeout : kDrainTimeout;
  // An agent that means to stay keeps the output through an outage.
  return (result_ ? since : std::max(since, redialer_.in_touch_since())) + timeout;
}

absl::Time AgentCore::NextDeadline() const {
  absl::Time deadline = std::min({slots_.NextDeadline(), reporter_.NextDeadline(), exit_by_});
  deadline = std::min({deadline, lease_.NextDeadline(), witness_.NextDeadline(),
                       redialer_.NextDeadline(), FrozenForGoodAt()});
  if (!result_ && !registered_) deadline = std::min(deadline, register_by_);
  for (const Slot& slot : slots_.slots()) deadline = std::min(deadline, DrainDeadline(slot));
  return deadline;
}

bool AgentCore::finished() const {
  if (!result_ || slots_.busy()) return false;
  return !connected_at_ || reporter_.settled() || context_.now >= exit_by_;
}

absl::StatusOr<v1::Verdict> AgentCore::Result() const {
  CHECK(result_.has_value());
  absl::StatusOr<v1::Verdict> result = *result_;
  if (!result.ok() || result_is_servers_) return result;
  for (std::string& note : slots_.Notes()) {
    if (result->notes_size() < kMostVerdictNotes) result->add_notes(std::move(note));
  }
  return result;
}

void AgentCore::Leave(int signal, absl::StatusOr<v1::Verdict> result) {
  if (result_) return;
  VLOG(1) << "leaving the job: " << (result.ok() ? result->summary() : result.status().ToString());
  result_ = std::move(result);
  reporter_.AnnounceLeaving(signal);
  slots_.Stop(v1::Assignment::STOP, signal == kLostServer ? SIGTERM : signal);
}

void AgentCore::LeaveOnSignal(int signal) {
  Leave(signal, OwnVerdict(v1::Verdict::STOP_REQUESTED, kExitSignalBase + signal,
                           absl::StrCat(host_name(), " was stopped by ", SignalName(signal))));
}

void AgentCore::GiveUpOnServer(const std::string& why) {
  gave_up_on_server_ = true;
  Leave(kLostServer, OwnVerdict(v1::Verdict::SERVER_LOST, kExitGaveUp, why));
}

void AgentCore::GiveUpOnLease() {
  VLOG_IF(1, !result_) << "the lease has expired";
  GiveUpOnServer(absl::StrCat(host_name(), " had no answer from the server for ",
                              HumanDuration(lease_.timeout()), ", so it stopped its tasks",
                              LastFailureSuffix()));
}

std::string AgentCore::LastFailureSuffix() const {
  return last_failure_.ok() ? "" : absl::StrCat(": ", last_failure_.message());
}

void AgentCore::CheckInvariants() const {
  slots_.CheckInvariants();
  CHECK(registered_ || (!connected_at_ && !slots_.busy()));
  CHECK(!job_ended_ || result_.has_value());
  // A task may run only while the agent means to stay.
  for (const Slot& slot : slots_.slots()) {
    CHECK(!result_ || !slot.busy() || slot.want() >= v1::Assignment::STOP);
  }
}

}  // namespace muster
