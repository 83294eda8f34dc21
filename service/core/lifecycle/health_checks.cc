#include "service/core/lifecycle/health_checks.h"

#include <algorithm>
#include <string>

#include "base/text.h"

namespace muster {
namespace {

constexpr size_t kLongestFault = 1024;
// A spare is checked once in a heartbeat time-out. A host that falls sick is checked this many
// times as often, and then half as often each time.
constexpr int kSickHostSpeedUp = 32;

bool AnswersChecks(const Member& member) {
  return member.record.managed() && member.record.request().health_timeout_s() > 0;
}

}  // namespace

HealthChecks::Host& HealthChecks::HostOf(const Member& member) {
  return hosts_.try_emplace(member.number(), context_.timers).first->second;
}

bool HealthChecks::IsWatched(const Member& member) const {
  if (!AnswersChecks(member) || member.record.leaving()) return false;
  if (!member.record.cannot_start().empty()) return false;
  return attempt_ != nullptr ? attempt_->TasksOn(member).empty() : !member.fault().empty();
}

void HealthChecks::SetAttempt(const Attempt* attempt) {
  attempt_ = attempt;
  awaited_.clear();
  for (const Member& member : roster_.members()) {
    if (IsWatched(member) && !HostOf(member).timer.pending()) Ask(member);
  }
}

void HealthChecks::Recheck(const Member& member) {
  if (!AnswersChecks(member)) return;
  HostOf(member).answered = 0;
  Ask(member);
}

bool HealthChecks::Settle(const Members& members) {
  awaited_.clear();
  for (const Member* member : members) {
    if (!AnswersChecks(*member) || !member->available()) continue;
    const Host& host = HostOf(*member);
    if (host.answered >= first_fresh_) continue;
    if (host.asked < first_fresh_) Ask(*member);
    awaited_.insert(member->number());
  }
  return awaited_.empty();
}

void HealthChecks::Ask(const Member& member) {
  last_number_ = context_.timers.NumberAfter(last_number_);
  HostOf(member).asked = last_number_;
  ArmDeadline(member);
  asked_.push_back(&member);
  context_.RequestStep();
}

// An agent answers within its own time-out, but may have an older check to finish first.
void HealthChecks::ArmDeadline(const Member& member) {
  const double timeout_s =
      2 * member.record.request().health_timeout_s() + context_.job.policy().heartbeat_timeout_s();
  HostOf(member).timer.Set(context_.timers.After(timeout_s), [this, &member] {
    if (member.available()) {
      Close(member);
    } else {
      ArmDeadline(member);
    }
  });
}

bool HealthChecks::Answered(const Member& member, v1::Health health) {
  const Host& host = HostOf(member);
  const bool is_open = health.check() == host.asked && host.answered != host.asked;
  health.clear_check();
  health.set_fault(Printable(health.fault().substr(0, kLongestFault)));
  if (health.fault().empty()) health.clear_unfit();
  const v1::Health& known = member.record.health();
  const bool differs = health.fault() != known.fault() || health.unfit() != known.unfit();
  if (health.fault().empty() != known.fault().empty()) HostOf(member).interval = {};
  if (differs) {
    roster_.SetHealth(member, std::move(health));
    changed_ = true;
    context_.RequestStep();
  }
  if (is_open) {
    Close(member);
  } else if (differs && IsWatched(member) && !host.timer.pending()) {
    Ask(member);
  }
  return differs;
}

void HealthChecks::Close(const Member& member) {
  Host& host = HostOf(member);
  host.answered = host.asked;
  const absl::Duration longest = absl::Seconds(context_.job.policy().heartbeat_timeout_s());
  host.interval = member.fault().empty()
                      ? longest
                      : std::clamp(2 * host.interval, longest / kSickHostSpeedUp, longest);
  host.timer.Set(context_.now() + host.interval, [this, &member] {
    if (IsWatched(member)) Ask(member);
  });
  if (awaited_.erase(member.number()) == 0 || !awaited_.empty()) return;
  changed_ = true;
  context_.RequestStep();
}

int64_t HealthChecks::OpenCheck(const Member& member) const {
  const auto found = hosts_.find(member.number());
  if (found == hosts_.end() || found->second.answered == found->second.asked) return 0;
  // A question that reached the agent late would have it check beside its tasks.
  const bool runs_tasks =
      attempt_ != nullptr && attempt_->counts().open > 0 && !attempt_->TasksOn(member).empty();
  return runs_tasks ? 0 : found->second.asked;
}

}  // namespace muster
