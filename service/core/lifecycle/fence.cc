#include "service/core/lifecycle/fence.h"

#include <algorithm>

#include "base/address.h"
#include "base/text.h"
#include "proto/liveness.h"

namespace muster {
namespace {

constexpr absl::Duration kUsualDismissal = absl::Milliseconds(500);

}  // namespace

// A standing server's agents keep their tasks for the whole window, unless the job can move. Those
// of an embedded server also ask their witnesses whether to stop.
bool Fence::HasWitnesses(const Member& member) const {
  return CanWitness(member) && !attempt_.TasksOn(member).empty() &&
         (may_move_ || !context_.outbox.durable());
}

void Fence::AddWitnesses(const Member& member, v1::Wanted& wanted) const {
  if (!CanWitness(member)) return;
  v1::Witnesses& witnesses = *wanted.mutable_witnesses();
  if (const auto hosts = to_dismiss_.find(member.number()); hosts != to_dismiss_.end()) {
    witnesses.mutable_dismiss()->Add(hosts->second.begin(), hosts->second.end());
  }
  if (!HasWitnesses(member)) return;
  witnesses.set_host(member.number());
  witnesses.set_wants_promise(may_move_);
  for (const Member* chosen : choice_.For(member)) {
    const v1::WitnessEndpoint& endpoint = chosen->record.request().witness();
    v1::Witnesses::Witness& witness = *witnesses.add_witnesses();
    witness.set_host(chosen->number());
    witness.set_address(JoinHostPort(attempt_.HostOf(*chosen), endpoint.port()));
    witness.set_key(endpoint.key());
  }
}

void Fence::Report(const Member& member, const v1::WitnessReport& report) {
  if (report.attempt() != context_.attempt) return;
  const auto exists = [this](int host) {
    return host >= 0 && host < std::ssize(roster_.members());
  };
  for (const int host : report.dismissed()) {
    if (exists(host)) dismissed_[member.number()].insert(host);
  }
  const auto& promised = report.promised();
  if (!promised.empty() && promised.size() <= kMostWitnesses &&
      std::ranges::all_of(promised, exists)) {
    promises_.try_emplace(member.number(), promised.begin(), promised.end());
    if (lost_.contains(member.number())) Dismiss(member.number());
  }
  if (waiting()) context_.RequestStep();
}

void Fence::MemberLost(const Member& member) {
  if (!member.record.managed() || attempt_.TasksOn(member).empty()) return;
  lost_.insert(member.number());
  Dismiss(member.number());
}

void Fence::Dismiss(int host) {
  const auto promise = promises_.find(host);
  if (promise == promises_.end()) return;
  for (const int witness : promise->second) {
    if (to_dismiss_[witness].insert(host).second) changed_.push_back(&roster_.members()[witness]);
  }
  context_.RequestStep();
}

void Fence::SpareArrived() {
  if (!choice_.NeedsSpares()) return;
  for (const Member& member : roster_.members()) {
    if (HasWitnesses(member) && !promises_.contains(member.number())) changed_.push_back(&member);
  }
  if (!changed_.empty()) context_.RequestStep();
}

absl::Time Fence::AnswersExpireAt(int witness, int host) const {
  const auto dismissed = dismissed_.find(witness);
  if (dismissed != dismissed_.end() && dismissed->second.contains(host)) {
    return absl::InfinitePast();
  }
  const Member& member = roster_.members()[witness];
  return member.record.dead() ? member.last_heard + kWitnessLease + kFenceMargin
                              : absl::InfiniteFuture();
}

// A lost host that is heard again has its lease renewed, so this is counted from its last word.
absl::Time Fence::SafeAt(int host) const {
  const Member& member = roster_.members()[host];
  const bool ended = std::ranges::all_of(attempt_.TasksOn(member), [](const Task* task) {
    return task->state.phase() == v1::TaskState::ENDED;
  });
  if (ended) return absl::InfinitePast();
  const v1::Policy& policy = context_.job.policy();
  // A dead agent's keepers begin to stop at once, and a silent one's when its window ends.
  const absl::Duration window =
      member.record.dead() ? absl::ZeroDuration() : roster_.LeaseDuration(member);
  const absl::Time stopped =
      member.last_heard + window + absl::Seconds(policy.grace_s()) + kFenceMargin;
  const auto promise = promises_.find(host);
  if (promise == promises_.end()) return stopped;

  std::vector<absl::Time> expiries;
  expiries.reserve(promise->second.size());
  for (const int witness : promise->second) expiries.push_back(AnswersExpireAt(witness, host));
  std::ranges::sort(expiries);
  const int witnesses = static_cast<int>(expiries.size());
  const absl::Time without_quorum = expiries[witnesses - WitnessQuorum(witnesses)];
  const absl::Time unrenewed =
      member.last_heard + absl::Seconds(policy.heartbeat_timeout_s()) + kFenceMargin;
  return std::min(stopped, std::max(without_quorum, unrenewed));
}

int Fence::Slowest() const {
  return *std::ranges::max_element(lost_, {}, [this](int host) { return SafeAt(host); });
}

bool Fence::Passed() {
  timer_.Clear();
  const absl::Time safe_at = lost_.empty() ? absl::InfinitePast() : SafeAt(Slowest());
  if (safe_at <= context_.now()) return true;
  const absl::Duration usual =
      promises_.contains(Slowest()) ? kUsualDismissal : absl::ZeroDuration();
  notice_at_ = std::min(notice_at_, context_.now() + usual);
  timer_.Set(worth_a_notice() ? safe_at : std::min(safe_at, notice_at_),
             [this] { context_.RequestStep(); });
  return false;
}

Fence::Wait Fence::Describe() const {
  const int host = Slowest();
  const Member& member = roster_.members()[host];
  Wait wait = {absl::StrCat("the tasks on ", member.name(), " are sure to have stopped"),
               SafeAt(host)};
  if (member.record.dead() || !member.lost() || !CanWitness(member)) return wait;
  const auto promise = promises_.find(host);
  if (promise == promises_.end()) {
    absl::StrAppend(&wait.text, "; it takes that long because ", member.name(),
                    " was not known to reach another agent by UDP");
    return wait;
  }
  std::vector<std::string> names;
  for (const int witness : promise->second) {
    if (AnswersExpireAt(witness, host) != absl::InfiniteFuture()) continue;
    names.push_back(roster_.members()[witness].name());
  }
  if (names.empty()) return wait;
  absl::StrAppend(&wait.text, ", or until its ", names.size() == 1 ? "witness " : "witnesses ",
                  ListSome(names, kMostWitnesses), names.size() == 1 ? " confirms" : " confirm",
                  " that they are frozen");
  return wait;
}

}  // namespace muster
