// What it means for a job when an agent comes, reports or goes.
#include <algorithm>
#include <csignal>

#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/limits.h"
#include "service/core/lifecycle.h"
#include "service/core/registration.h"
#include "service/core/seating.h"
#include "service/core/verdict.h"

namespace muster {
namespace {

std::string LastWords(absl::string_view text) {
  return Printable(text.substr(text.size() - std::min<size_t>(text.size(), kMaxTailBytes)));
}

bool CanTake(const Member& member, const v1::Slot& slot, const v1::Role& role, int index) {
  const auto& hosts = role.hosts();
  return (slot.role().empty() || slot.role() == role.name()) &&
         (!slot.has_index() || slot.index() == index) && role.resources().devices() == 0 &&
         (hosts.empty() || std::find(hosts.begin(), hosts.end(), member.name()) != hosts.end());
}

}  // namespace

absl::StatusOr<Member*> Lifecycle::Admit(const v1::RegisterRequest& request,
                                         const std::string& peer_host, bool managed) {
  const bool known = roster_.Find(request.agent_id()) != nullptr;
  if (end_.pending() && !known) return absl::UnavailableError("the job is ending; call again");
  const absl::Status fit = CheckFit(request, job_);
  absl::StatusOr<Member*> member = fit.ok() ? roster_.Admit(request, peer_host, managed) : fit;
  if (!member.ok()) {
    // Those who wait should learn why the agent that they expect will not come.
    if (gatherer_) journal_.Notify(absl::StrCat("refused an agent: ", member.status().message()));
    return member;
  }
  if (std::string text = DescribeOverride(request.policy(), job_); !known && !text.empty()) {
    journal_.Notify(std::move(text));
  }
  if (roster_.Heard(**member) || !known) OnArrival(**member);
  return member;
}

void Lifecycle::OnArrival(Member& member) {
  last_arrival_ = context_.now();
  observer_.RosterChanged();
  if (gatherer_) return gatherer_->RosterChanged(last_arrival_);
  if (journal_->phase() == v1::JobStatus::STOPPING) return supervisor_->Reconsider();
  if (!attempt()->TasksOn(member).empty()) return;
  SeatLateSidecars(member);
  if (IsFull(job_.shape(), attempt()->size(), attempt()->hosts())) return;
  const bool complete = IsFull(job_.shape(), roster_.available_slots(), roster_.available());
  growth_.Set(context_.now() + absl::Seconds(complete ? 0 : job_.policy().settle_s()),
              [this] { ConsiderGrowth(); });
}

void Lifecycle::SeatLateSidecars(const Member& member) {
  const Attempt& seated = *attempt();
  for (int role = 0; role < job_.shape().roles_size(); ++role) {
    if (job_.shape().roles(role).kind() != v1::Role::SIDECAR) continue;
    for (const Task& task : seated.TasksOfRole(role)) {
      for (int slot = 0; slot < member.offer().slots_size() && !task.placed(); ++slot) {
        if (attempt()->InSlot(member, slot) != nullptr ||
            !CanTake(member, member.offer().slots(slot), seated.RoleOf(task), task.index)) {
          continue;
        }
        record::Seating::LateSeat& late = *stored_seating_.add_late();
        late.set_task(static_cast<int>(&task - seated.tasks().data()));
        late.set_member(member.number());
        late.set_slot(slot);
        supervisor_->SeatLate(attempt()->tasks()[late.task()], member, slot);
        context_.outbox.Put(RowKey(job_.id(), kSeatingRow), stored_seating_);
        roster_.members()[member.number()].stored = context_.outbox.gate();
        observer_.WantsChanged(&member);
      }
    }
  }
}

void Lifecycle::ConsiderGrowth() {
  // A job in which a task has finished is too near its end.
  const int size = attempt()->size();
  if (journal_->phase() == v1::JobStatus::STOPPING || attempt()->counts().unexited < size) return;
  const absl::StatusOr<Seating> larger = ChooseSeating(job_, roster_, attempt()->seating());
  if (!larger.ok() || SeatedTasks(job_.shape(), *larger) <= size) return;
  v1::Verdict cause = Stopped(SIGTERM, "");
  cause.set_cause(v1::Verdict::RESIZED);
  cause.set_summary(absl::StrCat("growing from ", size, " to ",
                                 Plural(SeatedTasks(job_.shape(), *larger), "task")));
  supervisor_->Stop(std::move(cause));
}

void Lifecycle::Report(Member& member, const v1::AgentReport& report) {
  if (roster_.Heard(member)) OnArrival(member);
  if (report.leaving_signal() != 0) OnLeaving(member, report.leaving_signal(), report.stop_job());
  if (gatherer_ && report.proposal() != 0) {
    gatherer_->Reserved(member, report.proposal(),
                        report.has_inventory() ? &report.inventory() : nullptr);
  }
  if (!supervisor_ || report.attempt() != journal_->attempt()) return;
  for (const v1::SlotReport& slot : report.slots()) supervisor_->Report(member, slot);
}

// A restarted server learns how tasks ended from their agents, and this one may be gone for good.
void Lifecycle::RememberSuccess(Member& member) {
  if (!supervisor_ || attempt()->TasksOn(member).empty()) return;
  for (const int place : attempt()->TasksOn(member)) {
    const Task& task = attempt()->tasks()[place];
    if (task.lost || !task.closed() || !task.succeeded() || task.state.has_finalizer()) return;
  }
  member.record.mutable_exit();
  member.record.set_exit_attempt(journal_->attempt());
  roster_.Save(member);
}

void Lifecycle::Disconnected(Member& member) {
  RememberSuccess(member);
  roster_.Disconnected(member);
  observer_.RosterChanged();
  if (gatherer_) gatherer_->RosterChanged(last_arrival_);
}

void Lifecycle::OnDeparture() {
  observer_.RosterChanged();
  if (!gatherer_) return supervisor_->Reconsider();
  gatherer_->RosterChanged(last_arrival_);
  hope_.Soon([this] {
    if (!Replaceable(journal_->attempt())) {
      if (std::optional<v1::Verdict> verdict = FindHopeless(job_, roster_)) End(*verdict);
    } else if (roster_.all_left()) {
      End(Stopped(SIGTERM, "because all its agents have left"));
    }
  });
}

void Lifecycle::OnLost(Member& member) {
  RememberSuccess(member);
  if (supervisor_) {
    if (!supervisor_->Needs(member) && !member.record.leaving()) {
      journal_.Notify(absl::StrCat("lost host ", member.name(), ": ", member.record.error()));
    }
    supervisor_->MemberLost(member);
  }
  OnDeparture();
}

void Lifecycle::OnLeaving(Member& member, int signal, bool stop_job) {
  if (member.record.leaving()) return;
  roster_.Leave(member);
  if (signal < 0) {
    member.record.set_error("it was out of touch with the server for " +
                            HumanDuration(roster_.Window(member)));
    if (supervisor_ && supervisor_->Needs(member)) supervisor_->Stop(HostLost(*attempt(), member));
    return OnDeparture();
  }
  signal = std::min(signal, NSIG - 1);
  const std::string reason =
      absl::StrCat("by ", SignalName(signal), " to the agent on ", member.name());
  if (stop_job) {
    Stop(signal, v1::StopJobRequest::GRACEFUL, reason);
  } else if (supervisor_ && supervisor_->Needs(member)) {
    supervisor_->Stop(Stopped(signal, reason));
  } else if (gatherer_ && roster_.all_left()) {
    End(Stopped(signal, reason));
  }
  OnDeparture();
}

absl::Status Lifecycle::Leave(const v1::LeaveRequest& request) {
  Member* member = roster_.Find(request.agent_id());
  if (member == nullptr) {
    return absl::NotFoundError(
        absl::StrCat("job ", job_.name(), " has no agent ", Quoted(request.agent_id())));
  }
  if (member->record.managed()) {
    return absl::FailedPreconditionError("an agent with a control stream leaves through it");
  }
  if (member->record.leaving()) return absl::OkStatus();
  member->record.mutable_exit()->set_code(request.exit_code());
  member->record.mutable_exit()->set_stderr_tail(LastWords(request.message()));
  member->record.set_exit_attempt(journal_->attempt());
  member->silence.Clear();
  roster_.Leave(*member);
  if (supervisor_) supervisor_->Finish(*member);
  OnDeparture();
  return absl::OkStatus();
}

absl::Status Lifecycle::ReportHost(const v1::ReportHostRequest& request) {
  if (!job_.launched() || static_cast<size_t>(request.node_rank()) >= roster_.members().size()) {
    return InvalidArgument("node_rank: job ", job_.name(), " expects no host ",
                           request.node_rank());
  }
  Member& member = roster_.members()[request.node_rank()];
  const record::Member::State state = member.record.state();
  if (state != record::Member::EXPECTED && (!request.agent_dead() || member.record.dead())) {
    return absl::OkStatus();
  }
  roster_.Lose(member, LastWords(request.error()), request.agent_dead());
  OnLost(member);
  return absl::OkStatus();
}

}  // namespace muster
