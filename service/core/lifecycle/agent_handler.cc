#include "service/core/lifecycle/agent_handler.h"

#include <algorithm>
#include <csignal>

#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/limits.h"
#include "service/core/membership/request_checks.h"
#include "service/core/verdict/verdict.h"

namespace muster {
namespace {

std::string PrintableTail(absl::string_view text) {
  return Printable(text.substr(text.size() - std::min<size_t>(text.size(), kMaxTailBytes)));
}

}  // namespace

absl::StatusOr<const Member*> AgentHandler::Admit(const v1::RegisterRequest& request,
                                                  const std::string& peer_host, bool managed) {
  const bool known = roster_.Find(request.agent_id()) != nullptr;
  if (lifecycle_.ending() && !known) return absl::UnavailableError("the job is ending; call again");
  const absl::Status fit = CheckFit(request, context_.job);
  absl::StatusOr<const Member*> member =
      fit.ok() ? roster_.Admit(request, peer_host, managed) : fit;
  if (!member.ok()) {
    const std::string reason(member.status().message());
    const std::string& name = request.offer().name();
    v1::Event event;
    event.mutable_agent_refused()->set_name(name.empty() ? peer_host : name);
    event.mutable_agent_refused()->set_reason(reason);
    context_.Emit(std::move(event));
    // Those who wait should learn why the agent that they expect will not come.
    if (lifecycle_.gatherer() != nullptr) progress_.Notify("refused an agent: " + reason);
    return member;
  }
  if (!known) {
    std::string notice = DescribeOverride(request.policy(), context_.job);
    if (!notice.empty()) progress_.Notify(std::move(notice));
    if (request.login() > 0) progress_.Notify((*member)->name() + " is back, with a new agent");
  }
  if (!known || roster_.Heard(**member)) lifecycle_.MemberArrived(**member);
  return member;
}

void AgentHandler::Report(const Member& member, const v1::AgentReport& report) {
  if (roster_.Heard(member)) lifecycle_.MemberArrived(member);
  if (report.leaving_signal() != 0 && !member.record.leaving()) {
    if (report.leaving_signal() < 0) {
      OnLeaseExpired(member);
    } else {
      OnSignalToAgent(member, std::min(report.leaving_signal(), NSIG - 1), report.stop_job());
    }
    lifecycle_.MemberGone();
  }
  if (report.has_health()) lifecycle_.HealthReported(member, report.health());
  if (report.has_inventory() && report.proposal() == 0) {
    roster_.SetInventory(member, report.inventory());
    if (Gatherer* gatherer = lifecycle_.gatherer()) gatherer->RosterChanged();
  }
  if (Gatherer* gatherer = lifecycle_.gatherer()) {
    if (report.proposal() == 0) return;
    gatherer->Reserved(member, report.proposal(),
                       report.has_inventory() ? &report.inventory() : nullptr);
    return;
  }
  if (report.has_witnesses()) lifecycle_.runner()->fence().Report(member, report.witnesses());
  if (report.attempt() == progress_->attempt()) {
    for (const int slot : report.printing_slots()) lifecycle_.runner()->NotePrinting(member, slot);
    for (const v1::SlotReport& slot : report.slots()) lifecycle_.runner()->Report(member, slot);
    for (const v1::ProbeAnswer& answer : report.probe_answers()) {
      lifecycle_.runner()->prober().Answered(member, answer);
    }
  }
}

void AgentHandler::OnLeaseExpired(const Member& member) {
  std::string error = "it was out of touch with the server";
  // An embedded server's agent may give up before its window ends.
  if (context_.outbox.durable()) error += " for " + HumanDuration(roster_.LeaseDuration(member));
  roster_.Leave(member, error, /*lease_expired=*/true);
  if (AttemptRunner* runner = lifecycle_.runner()) runner->StopForHost(member);
}

void AgentHandler::OnSignalToAgent(const Member& member, int signal, bool stop_job) {
  roster_.Leave(member, "it got " + SignalName(signal));
  const std::string reason =
      absl::StrCat("by ", SignalName(signal), " to the agent on ", member.name());
  AttemptRunner* runner = lifecycle_.runner();
  if (stop_job) {
    lifecycle_.Stop(signal, v1::StopJobRequest::GRACEFUL, reason);
  } else if (runner != nullptr && runner->Needs(member)) {
    runner->Stop(Stopped(signal, reason));
  } else if (runner == nullptr && roster_.all_left()) {
    lifecycle_.End(Stopped(signal, reason));
  }
}

// A restarted server learns from the agents how their tasks ended, but this one may not come back.
void AgentHandler::RememberSuccess(const Member& member) {
  const Attempt* attempt = lifecycle_.attempt();
  if (attempt == nullptr || attempt->TasksOn(member).empty()) return;
  for (const Task* task : attempt->TasksOn(member)) {
    if (task->lost || !task->closed() || !task->succeeded() || task->state.has_finalizer()) return;
  }
  roster_.RecordExit(member, v1::Exit());
}

void AgentHandler::Disconnected(const Member& member) {
  RememberSuccess(member);
  roster_.Disconnected(member);
  if (Gatherer* gatherer = lifecycle_.gatherer()) gatherer->RosterChanged();
}

void AgentHandler::Lost(const Member& member) {
  RememberSuccess(member);
  if (AttemptRunner* runner = lifecycle_.runner()) {
    // The loss of a member that the job needs is told in the verdict instead.
    if (!runner->Needs(member) && !member.record.leaving()) {
      progress_.Notify(absl::StrCat("lost host ", member.name(), ": ", member.record.error()));
    }
    runner->MemberLost(member);
  }
  lifecycle_.MemberGone();
}

absl::Status AgentHandler::Leave(const v1::LeaveRequest& request) {
  const Member* member = roster_.Find(request.agent_id());
  if (member == nullptr) {
    return absl::NotFoundError(
        absl::StrCat("job ", context_.job.name(), " has no agent ", Quoted(request.agent_id())));
  }
  if (member->record.managed()) {
    return absl::FailedPreconditionError("an agent with a control stream leaves through it");
  }
  if (member->record.leaving()) return absl::OkStatus();
  v1::Exit exit;
  exit.set_code(request.exit_code());
  exit.set_stderr_tail(PrintableTail(request.message()));
  roster_.RecordExit(*member, std::move(exit));
  roster_.Leave(*member, absl::StrCat("it called Leave with code ", request.exit_code()));
  if (AttemptRunner* runner = lifecycle_.runner()) runner->ApplyRecordedExit(*member);
  lifecycle_.MemberGone();
  return absl::OkStatus();
}

absl::Status AgentHandler::ReportHost(const v1::ReportHostRequest& request) {
  const int rank = request.node_rank();
  if (!context_.job.launched() || rank < 0 || rank >= std::ssize(roster_.members())) {
    return InvalidArgument("node_rank: job ", context_.job.name(), " expects no host ", rank);
  }
  // Once an agent has registered, the launcher is believed only if it saw the agent die.
  const Member& member = roster_.LatestOnHost(rank);
  if (request.login() != member.record.request().login()) return absl::OkStatus();
  const bool newly_dead = request.agent_dead() && !member.record.dead();
  if (member.record.state() == record::Member::EXPECTED || newly_dead) {
    roster_.ReportLost(member, PrintableTail(request.error()), request.agent_dead());
    Lost(member);
  }
  return absl::OkStatus();
}

}  // namespace muster
