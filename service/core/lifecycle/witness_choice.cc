#include "service/core/lifecycle/witness_choice.h"

#include <algorithm>

#include "proto/liveness.h"

namespace muster {

WitnessChoice::WitnessChoice(const Roster& roster, const Attempt& attempt)
    : roster_(roster), attempt_(attempt) {
  for (const Member& member : roster.members()) {
    if (!CanWitness(member) || !member.remote() || attempt.TasksOn(member).empty()) continue;
    if (places_.try_emplace(member.offer().host(), ring_.size()).second) ring_.push_back(&member);
  }
}

bool WitnessChoice::NeedsSpares() const { return std::ssize(ring_) <= kMostWitnesses; }

std::vector<const Member*> WitnessChoice::For(const Member& member) const {
  std::vector<const Member*> chosen;
  const std::string& address = member.offer().host();
  if (!NeedsSpares()) {
    const size_t place = places_.contains(address) ? places_.at(address) : 0;
    for (size_t i = 1; i <= kMostWitnesses; ++i) {
      chosen.push_back(ring_[(place + i * ring_.size() / (kMostWitnesses + 1)) % ring_.size()]);
    }
    return chosen;
  }

  const auto add_those = [&](auto fits) {
    for (const Member& other : roster_.members()) {
      if (chosen.size() == kMostWitnesses) return;
      if (&other != &member && CanWitness(other) && !other.gone() && fits(other)) {
        chosen.push_back(&other);
      }
    }
  };
  const auto is_apart = [&](const Member& other) {
    const auto has_its_address = [&](const Member* one) {
      return one->offer().host() == other.offer().host();
    };
    return other.remote() && !has_its_address(&member) &&
           std::ranges::none_of(chosen, has_its_address);
  };
  add_those(
      [&](const Member& other) { return !attempt_.TasksOn(other).empty() && is_apart(other); });
  const size_t with_tasks = chosen.size();
  add_those(is_apart);
  // A takeover must hear from both of two witnesses, so a spare as the second would only hinder it.
  if (chosen.size() == 2 && with_tasks < 2) chosen.pop_back();
  if (chosen.empty()) {
    add_those([&](const Member& other) { return other.offer().host() != address; });
  }
  if (chosen.empty()) add_those([](const Member&) { return true; });
  return chosen;
}

}  // namespace muster
