#include "client/agent/agent_loop.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <utility>

#include "absl/strings/match.h"
#include "base/random_id.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "client/agent/task/task_spec.h"
#include "client/own_verdict.h"
#include "proto/limits.h"
#include "proto/shape.h"

namespace muster {
namespace {

// Changes that nobody waits for travel together.
constexpr double kBatchS = 0.01;
// Tasks are measured this long before the heartbeat that carries the result.
constexpr double kMeasureLeadS = 0.2;
// How long a connected server may leave a task's last output unacknowledged.
constexpr double kDrainPatienceS = 60;
// The same after a forced stop, and for the last report of an agent that leaves.
constexpr double kFarewellS = 5;
// As AgentReport.leaving_signal: it has lost the server.
constexpr int kOutOfTouch = -1;

std::string HumanSeconds(double seconds) { return HumanDuration(absl::Seconds(seconds)); }

// Whether the server itself said no, and would again.
bool IsRefusal(const absl::Status& status) {
  using enum absl::StatusCode;
  constexpr auto kPassing = std::to_array(
      {kOk, kUnavailable, kCancelled, kUnknown, kInternal, kDeadlineExceeded, kResourceExhausted});
  return std::ranges::count(kPassing, status.code()) == 0;
}

// gRPC gives the errno of a failed connect only as text.
bool NobodyListens(const absl::Status& status) {
  return absl::StrContains(status.message(), std::strerror(ECONNREFUSED)) ||
         absl::StrContains(status.message(), std::strerror(ENOENT));
}

absl::Status WriteTaskTicket(const std::string& path, const Ticket& ticket,
                             const std::string& job) {
  // One that cannot be narrowed names the job already.
  const Ticket narrow = Narrow(ticket, {.job = job}).value_or(ticket);
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_WRONLY | O_CREAT | O_EXCL));
  return Annotate(WriteAll(file.get(), FormatTicket(narrow) + "\n"), path);
}

}  // namespace

AgentLoop::AgentLoop(AgentPlan plan, AgentOptions options, Ticket ticket, Premises& premises)
    : plan_(std::move(plan)),
      options_(std::move(options)),
      ticket_(std::move(ticket)),
      premises_(premises),
      signals_(plan_),
      input_(options_.own_stdin),
      connection_(ticket_),
      link_(connection_, wakeup_, ticket_.address, Registration()),
      lease_(MonotonicSeconds() + WithDefaults(plan_.policy()).register_timeout_s()) {}

v1::RegisterRequest AgentLoop::Registration() const {
  v1::RegisterRequest request;
  request.set_protocol(kProtocolVersion);
  request.set_job(plan_.job());
  request.set_run_id(plan_.run_id());
  request.set_agent_id(RandomId());
  if (!plan_.shape().roles().empty()) *request.mutable_shape() = plan_.shape();
  *request.mutable_policy() = plan_.policy();
  v1::Offer& offer = *request.mutable_offer() = premises_.offer;
  if (offer.host().empty()) offer.set_host(plan_.advertise_host());
  offer.set_server_host(plan_.server_host());
  request.set_window_s(plan_.reconnect_window_s());
  request.set_has_init(std::ranges::any_of(
      plan_.programs(), [](const Program& program) { return !program.init().empty(); }));
  request.set_wants_spec(NeedsClusterSpec(plan_));
  request.set_pid(getpid());
  return request;
}

absl::StatusOr<v1::Verdict> AgentLoop::Run() {
  if (!premises_.gpu_fault.ok()) {
    Tell(absl::StrCat(premises_.facts.name, " offers no GPU: ", premises_.gpu_fault.message()));
  }
  while (!Finished()) Turn();
  absl::StatusOr<v1::Verdict> result = result_.value_or(absl::InternalError("no result"));
  if (result.ok() && crew_ && !judged_by_server_) {
    constexpr int kMostNotes = 20;
    for (std::string& note : crew_->Notes()) {
      if (result->notes_size() < kMostNotes) result->add_notes(std::move(note));
    }
  }
  if (echo_) echo_->Close();
  premises_.Vacate();
  FinishShowing();
  return result;
}

void AgentLoop::Turn() {
  wakeup_.Watch(poller_);
  signals_.Watch(poller_);
  input_.Watch(poller_);
  if (crew_) crew_->Watch(poller_);
  if (!result_) lease_.Watch(poller_);
  poller_.WakeAt(std::min({heartbeat_at_, measure_at_, report_at_}));
  poller_.Wait();

  NoticeSuspension();
  for (const int signal : signals_.Take()) ActOnSignal(signal);
  for (LinkEvent& event : link_.TakeEvents()) {
    if (event.ended) {
      LoseStream(*event.ended);
    } else {
      Obey(event.order, event.sent_at);
    }
  }
  CheckLease();
  if (!crew_) return;
  if (!result_ && crew_->terminated()) LeaveOnSignal(SIGTERM);
  for (const StoredStream& stream : uploader_->TakeStored()) crew_->NoteStored(stream);
  LimitDraining();
  crew_->Advance();
  Report();
}

bool AgentLoop::Finished() {
  if (!result_ || (crew_ && crew_->busy())) return false;
  if (!connected_at_) return true;
  if (!farewell_until_) farewell_until_ = MonotonicSeconds() + kFarewellS;
  poller_.WakeAt(*farewell_until_);
  return link_.settled() || MonotonicSeconds() >= *farewell_until_;
}

// Like any program it waits for a slow reader of its output, until told not to.
void AgentLoop::FinishShowing() {
  const auto shown = [&] { return announcer_.finished() && (!echo_ || echo_->finished()); };
  const double deadline = requests_to_leave_ > 0 ? MonotonicSeconds() + kFarewellS : kNever;
  while (!shown() && MonotonicSeconds() < deadline &&
         std::ranges::none_of(signals_.Take(), AsksToLeave)) {
    wakeup_.Watch(poller_);
    signals_.Watch(poller_);
    poller_.WakeAt(deadline);
    poller_.Wait();
  }
}

void AgentLoop::Obey(v1::AgentOrder& order, double sent_at) {
  if (order.has_registered()) Settle(order.registered());
  if (!crew_) return;
  if (sent_at > resumed_at_ && !result_) {
    lease_.Renew(sent_at + job_.window_s());
    crew_->SetLease(lease_.until());
  }
  if (order.has_wanted()) crew_->SetWanted(std::move(*order.mutable_wanted()));
  if (order.has_input()) input_.Add(order.input());
  if (!order.waiting_for().empty()) announcer_.Call(options_.on_waiting, order.waiting_for());
  for (const v1::Notice& notice : order.notices()) {
    if (notice.number() > last_notice_) Tell(notice.text());
    last_notice_ = std::max(last_notice_, notice.number());
  }
  if (!order.has_verdict() && !order.registered().has_verdict()) return;
  const v1::Verdict& verdict = order.has_verdict() ? order.verdict() : order.registered().verdict();
  connected_at_.reset();
  heartbeat_at_ = kNever;
  // An agent that was told to stop never succeeds.
  if (result_ && verdict.exit_code() == 0) return;
  result_ = verdict;
  judged_by_server_ = true;
  crew_->Stop(v1::Assignment::STOP, SIGTERM);
}

void AgentLoop::Settle(const v1::RegisterResponse& response) {
  if (crew_ && failed_streams_ > 1) Tell("the server is back");
  failed_streams_ = 0;
  last_failure_ = absl::OkStatus();
  connected_at_ = MonotonicSeconds();
  job_ = response;
  ScheduleHeartbeat();
  if (crew_) return;

  const HostFacts& host = premises_.facts;
  uploader_.emplace(connection_, wakeup_, job_.job_id(), host.name, host.scratch_root);
  if (options_.echo_output) echo_.emplace(wakeup_, host.scratch_root);
  sink_.emplace(*uploader_, echo_ ? &*echo_ : nullptr);
  crew_.emplace(plan_, job_, premises_, *sink_, input_);
  if (result_) crew_->Stop(v1::Assignment::STOP, SIGTERM);
  if (const absl::Status written = WriteTaskTicket(host.ticket_path(), ticket_, job_.job_id());
      !written.ok()) {
    Tell(absl::StrCat("tasks on ", host.name, " have no ticket: ", written.message()));
  }
  if (options_.on_registered) options_.on_registered(job_);
}

void AgentLoop::LoseStream(const absl::Status& why) {
  connected_at_.reset();
  last_failure_ = why;
  ++failed_streams_;
  if (result_) return;
  const bool awaits_job =
      !crew_ && absl::IsNotFound(why) && plan_.shape().roles().empty() && !plan_.embedded_server();
  if (IsRefusal(why) && !awaits_job) {
    if (!crew_) return Leave(SIGTERM, why);
    return GiveUp(absl::StrCat("the server no longer accepts this host: ", why.message()));
  }
  const bool mortal = plan_.embedded_server() || (crew_ && !job_.durable());
  if (mortal && NobodyListens(why))
    return GiveUp("the job's launcher is gone, and its server with it");
  // One failure may be no more than a broken connection.
  if (failed_streams_ != 2) return;
  Tell(absl::StrCat(crew_ ? "tasks go on without the server" : "waiting", " for up to ",
                    HumanSeconds(lease_.until() - MonotonicSeconds()), ": ", why.message()));
}

void AgentLoop::ActOnSignal(int signal) {
  if (!AsksToLeave(signal)) {
    if (crew_) crew_->Signal(signal);
    return;
  }
  const bool first = ++requests_to_leave_ == 1;
  LeaveOnSignal(signal);
  if (first || !crew_) return;
  crew_->Stop(requests_to_leave_ == 2 ? v1::Assignment::KILL : v1::Assignment::ABANDON, signal);
}

void AgentLoop::NoticeSuspension() {
  const double until = lease_.until();
  if (!lease_.DeductSuspension() || !crew_) return;
  // The server slept too, as when a laptop is closed on a job of its own.
  if (crew_->alone()) return lease_.Renew(until);
  resumed_at_ = MonotonicSeconds();
  heartbeat_at_ = 0;
  crew_->SetLease(lease_.until());
}

void AgentLoop::CheckLease() {
  if (result_ || (MonotonicSeconds() < lease_.until() && !(crew_ && crew_->lease_expired())))
    return;
  const std::string why = last_failure_.ok() ? "" : absl::StrCat(": ", last_failure_.message());
  if (crew_) {
    return GiveUp(absl::StrCat(premises_.facts.name, " had no answer from the server for ",
                               HumanSeconds(job_.window_s()), ", so it stopped its tasks", why));
  }
  const double waited_s = WithDefaults(plan_.policy()).register_timeout_s();
  Leave(SIGTERM, OwnVerdict(v1::Verdict::REGISTER_TIMEOUT, kExitGaveUp,
                            absl::StrCat("could not register at ", ticket_.address, " within ",
                                         HumanSeconds(waited_s), why)));
}

void AgentLoop::Leave(int signal, absl::StatusOr<v1::Verdict> result) {
  if (result_) return;
  result_ = std::move(result);
  leaving_signal_ = signal;
  report_at_ = 0;
  if (crew_) crew_->Stop(v1::Assignment::STOP, signal == kOutOfTouch ? SIGTERM : signal);
}

void AgentLoop::LeaveOnSignal(int signal) {
  Leave(signal,
        OwnVerdict(v1::Verdict::STOP_REQUESTED, kExitSignalBase + signal,
                   absl::StrCat(premises_.facts.name, " was stopped by ", SignalName(signal))));
}

void AgentLoop::GiveUp(const std::string& why) {
  Leave(kOutOfTouch, OwnVerdict(v1::Verdict::SERVER_LOST, kExitGaveUp, why));
}

void AgentLoop::LimitDraining() {
  if (connected_at_) {
    const bool hurry = crew_->forced() || MonotonicSeconds() > lease_.until();
    crew_->LimitDraining(std::max(*connected_at_, uploader_->progress_at()),
                         hurry ? kFarewellS : kDrainPatienceS, "the server did not take it in time",
                         poller_);
  } else if (result_) {
    crew_->LimitDraining(0, 0, "the server is out of reach", poller_);
  }
}

void AgentLoop::ScheduleHeartbeat() {
  heartbeat_at_ = MonotonicSeconds() + job_.heartbeat_s();
  measure_at_ = heartbeat_at_ - std::min(kMeasureLeadS, job_.heartbeat_s() / 2);
}

void AgentLoop::Report() {
  const double now = MonotonicSeconds();
  if (now >= measure_at_) {
    measure_at_ = kNever;
    crew_->Measure();
  }
  const Slot::News news = crew_->news();
  if (news == Slot::News::kSoon) report_at_ = std::min(report_at_, now + kBatchS);
  const bool heartbeat = now >= heartbeat_at_;
  if (news != Slot::News::kNow && !heartbeat && now < report_at_ &&
      input_.offset() == reported_input_) {
    return;
  }
  if (heartbeat) {
    ScheduleHeartbeat();
    premises_.oom->Tick();
  }
  report_at_ = kNever;
  reported_input_ = input_.offset();

  v1::AgentReport report;
  crew_->TakeNews(report);
  report.set_input_offset(reported_input_);
  report.set_leaving_signal(leaving_signal_);
  report.set_stop_job(leaving_signal_ == SIGINT);
  link_.Send(std::move(report), heartbeat || leaving_signal_ != 0, crew_->TakeNewPorts());
}

}  // namespace muster
