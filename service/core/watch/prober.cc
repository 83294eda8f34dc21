#include "service/core/watch/prober.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/units.h"

namespace muster {
namespace {

// Unwinding machine code first reads the libraries' tables, which can be large.
absl::Duration UsualProbeTimeout(const Prober::Question& question) {
  const absl::Duration for_one = absl::Seconds(question.kind == v1::Probe::STACKS ? 2 : 20);
  return for_one + absl::Microseconds(200) * std::ssize(question.tasks);
}

// An agent gives up this much sooner than the server, so that what it has still arrives in time.
constexpr double kAgentsShareOfTimeout = 0.75;

// An agent speaks only for its own tasks, and under the name that the job knows it by.
template <typename Groups>
void KeepOwnMembers(const std::set<std::string>& own_tasks, const std::string& host,
                    Groups& groups) {
  for (auto& group : groups) {
    auto& members = *group.mutable_members();
    const auto foreign = [&](const v1::MainProcess& member) {
      return !own_tasks.contains(member.task());
    };
    members.erase(std::remove_if(members.begin(), members.end(), foreign), members.end());
    for (v1::MainProcess& member : members) member.set_host(host);
  }
  const auto empty = [](const auto& group) { return group.members().empty(); };
  groups.erase(std::remove_if(groups.begin(), groups.end(), empty), groups.end());
}

// Returns the number, or the nearer of 0 and `most`. NaN gives 0.
template <typename Number>
Number FromZeroTo(Number most, Number number) {
  return number > 0 ? std::min(number, most) : 0;
}

// Sums and times are made of an agent's numbers, so those must be within reason.
void LimitNumbers(v1::Stacks& stacks) {
  constexpr double kLongestStillSeconds = 1e8;
  constexpr int64_t kMostSamples = 1'000'000'000;
  for (v1::StackGroup& group : *stacks.mutable_groups()) {
    group.set_still_s(FromZeroTo(kLongestStillSeconds, group.still_s()));
    group.set_least_still_s(FromZeroTo(group.still_s(), group.least_still_s()));
    group.clear_omitted_members();
  }
  for (v1::Profile& profile : *stacks.mutable_profiles()) {
    profile.set_samples(FromZeroTo(kMostSamples, profile.samples()));
    for (v1::Profile::Entry& entry : *profile.mutable_entries()) {
      entry.set_samples(FromZeroTo(profile.samples(), entry.samples()));
    }
  }
}

}  // namespace

Prober::ProbeId Prober::Start(const Question& question) {
  last_id_ = context_.timers.NumberAfter(last_id_);
  OpenProbe& probe = probes_.try_emplace(last_id_, context_.timers).first->second;
  const absl::Duration timeout =
      question.timeout > absl::ZeroDuration() ? question.timeout : UsualProbeTimeout(question);
  for (const Task* task : question.tasks) {
    if (!task->placed() || (task->exited() && !task->lost)) continue;
    Asked& asked = probe.unanswered[task->assignment.offer];
    asked.member = &attempt_.MemberOf(*task);
    asked.tasks.push_back(task);
    v1::Probe::Target& target = *asked.probe.add_targets();
    target.set_slot(task->assignment.slot);
    if (question.barrier_wait) {
      target.set_barrier_wait_s(absl::ToDoubleSeconds(question.barrier_wait(*task)));
    }
  }
  std::erase_if(probe.unanswered, [&](const auto& entry) {
    const record::Member& record = entry.second.member->record;
    if (record.managed() && record.state() == record::Member::PRESENT) return false;
    GiveUpOn(entry.second,
             record.managed() ? "its agent is not connected" : "it runs without an agent", probe);
    return true;
  });
  for (auto& [number, asked] : probe.unanswered) {
    asked.probe.set_id(last_id_);
    asked.probe.set_kind(question.kind);
    asked.probe.set_sample_s(absl::ToDoubleSeconds(question.sample));
    asked.probe.set_timeout_s(absl::ToDoubleSeconds(timeout) * kAgentsShareOfTimeout);
    asked_.push_back(asked.member);
  }
  probe.deadline.Set(context_.now() + question.sample + timeout, [this, &probe, timeout] {
    for (const auto& [number, asked] : std::exchange(probe.unanswered, {})) {
      GiveUpOn(asked, "its agent did not answer within " + HumanDuration(timeout), probe);
    }
    context_.RequestStep();
  });
  context_.RequestStep();
  return last_id_;
}

void Prober::GiveUpOn(const Asked& asked, std::string reason, OpenProbe& probe) const {
  v1::Stacks part;
  v1::Stacks::Unread& unread = *part.add_unread();
  unread.set_tasks(attempt_.NameTasks(asked.tasks));
  unread.set_host(asked.member->name());
  unread.set_reason(std::move(reason));
  probe.merger.Add(std::move(part));
}

std::optional<v1::Stacks> Prober::Take(ProbeId id) {
  const auto probe = probes_.find(id);
  if (probe == probes_.end() || !probe->second.unanswered.empty()) return std::nullopt;
  v1::Stacks stacks = std::move(probe->second.merger).Finish();
  probes_.erase(probe);
  return stacks;
}

void Prober::AddProbes(const Member& member, v1::Wanted& wanted) const {
  for (const auto& [id, probe] : probes_) {
    const auto asked = probe.unanswered.find(member.number());
    if (asked != probe.unanswered.end()) *wanted.add_probes() = asked->second.probe;
  }
}

void Prober::Answered(const Member& member, v1::ProbeAnswer answer) {
  const auto found = probes_.find(answer.id());
  if (found == probes_.end()) return;
  OpenProbe& probe = found->second;
  const auto asked = probe.unanswered.extract(member.number());
  if (asked.empty()) return;

  std::set<std::string> own_tasks;
  for (const Task* task : asked.mapped().tasks) own_tasks.insert(TaskName(attempt_.IdOf(*task)));
  v1::Stacks& stacks = *answer.mutable_stacks();
  KeepOwnMembers(own_tasks, member.name(), *stacks.mutable_groups());
  KeepOwnMembers(own_tasks, member.name(), *stacks.mutable_profiles());
  LimitNumbers(stacks);
  for (v1::StackGroup& group : *stacks.mutable_groups()) group.clear_suspect();
  while (stacks.unread_size() > std::ssize(own_tasks)) stacks.mutable_unread()->RemoveLast();
  for (v1::Stacks::Unread& unread : *stacks.mutable_unread()) unread.set_host(member.name());
  probe.merger.Add(std::move(stacks));
  if (probe.unanswered.empty()) context_.RequestStep();
}

}  // namespace muster
