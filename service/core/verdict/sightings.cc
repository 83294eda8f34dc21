#include "service/core/verdict/sightings.h"

#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "proto/stacks.h"

namespace muster {
namespace {

Sighting::Conduct ConductOf(const v1::StackGroup& group) {
  const v1::ProcessStack& process = group.process();
  if (group.activity() == v1::StackGroup::STOPPED) return Sighting::kStopped;
  if (MainThread(process).handling_exception() || process.finalizing() ||
      !process.uncaught_exception().empty()) {
    return Sighting::kEnding;
  }
  if (group.activity() == v1::StackGroup::WAITING || group.in_peer_wait()) {
    return Sighting::kWaiting;
  }
  if (group.activity() == v1::StackGroup::UNKNOWN || !group.has_site()) return Sighting::kUnknown;
  if (group.may_wait() || group.in_device_wait()) return Sighting::kMayWait;
  return group.activity() == v1::StackGroup::STUCK ? Sighting::kStuck : Sighting::kRunning;
}

// A task that was once seen to wait did not keep its peers waiting all along.
Sighting::Conduct Combine(Sighting::Conduct earlier, Sighting::Conduct latest) {
  if (latest == Sighting::kUnknown) return earlier;
  const bool waited = earlier == Sighting::kWaiting || earlier == Sighting::kMayWait;
  return waited && latest < Sighting::kEnding ? std::min(earlier, latest) : latest;
}

}  // namespace

void Sightings::Add(v1::Stacks look) {
  ++looks_;
  by_place_.resize(attempt_.tasks().size());
  std::map<int, const v1::StackGroup*> telling;
  for (const v1::StackGroup& group : look.groups()) {
    for (const v1::MainProcess& member : group.members()) {
      // The prober has made sure that stacks name only the attempt's tasks.
      const Task& task = *attempt_.Find(*ParseTask(member.task()));
      const v1::StackGroup*& known = telling[attempt_.PlaceOf(task)];
      if (known == nullptr || ConductOf(group) > ConductOf(*known)) known = &group;
    }
  }
  for (const auto& [place, group] : telling) {
    Sighting& sighting = by_place_[place];
    sighting.conduct = Combine(sighting.conduct, ConductOf(*group));
    ++sighting.looks;
    sighting.still = absl::Seconds(group->still_s());
    if (!group->has_site()) continue;
    const v1::Frame& frame = group->site().frame();
    sighting.place = absl::StrCat(FileAndLine(frame), " in ", frame.function());
  }
  if (!look.groups().empty() || stacks_.groups().empty()) stacks_ = std::move(look);
}

const Sighting& Sightings::Of(const Task& task) const {
  static const Sighting unseen;
  return by_place_.empty() ? unseen : by_place_[attempt_.PlaceOf(task)];
}

std::string DescribeSighting(const Sighting& sighting) {
  const std::string at = sighting.place.empty() ? "" : " at " + sighting.place;
  switch (sighting.conduct) {
    case Sighting::kWaiting:
      return "was waiting for its peers" + at;
    case Sighting::kMayWait:
      return "was in a long call of native code" + at;
    case Sighting::kRunning:
      return "was busy" + at;
    case Sighting::kStuck:
      return "was stuck" + at;
    case Sighting::kEnding:
      return "was handling an exception or shutting down" + at;
    case Sighting::kStopped:
      return "was stopped by a signal or a debugger" + at;
    case Sighting::kUnknown:
      break;
  }
  return sighting.looks > 0 ? "was alive, and has no Python stack to show what it did"
                            : "was alive, but its stack could not be read";
}

}  // namespace muster
