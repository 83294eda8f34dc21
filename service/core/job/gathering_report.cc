#include "service/core/job/gathering_report.h"

#include <algorithm>
#include <utility>

namespace muster {
namespace {

constexpr absl::Duration kShortestUpdatePeriod = absl::Milliseconds(200);
// This keeps the updates to a bounded share of the server's time.
constexpr absl::Duration kUpdatePeriodPerTask = absl::Microseconds(20);
// Agents are told once nothing has changed for this long.
constexpr absl::Duration kSteadyTime = absl::Seconds(1);
constexpr absl::Duration kGatheringEventPeriod = absl::Seconds(5);

}  // namespace

absl::Duration GatheringReport::UpdatePeriod() const {
  return std::max(kShortestUpdatePeriod, shortfall_.wanted * kUpdatePeriodPerTask);
}

void GatheringReport::Invalidate() {
  if (lifecycle_.gatherer() == nullptr || update_timer_.pending()) return;
  update_timer_.Set(context_.now() + UpdatePeriod(), [this] { Update(); });
}

void GatheringReport::Update() {
  event_timer_.Set(std::max(context_.now(), next_event_), [this] { EmitIfChanged(); });
  const Shortfall before = std::exchange(shortfall_, lifecycle_.gatherer()->Waiting());
  if (before.text == shortfall_.text) return;
  changed_ = true;
  context_.RequestStep();
  streams_.SetWaitingFor(shortfall_.text);
  // The wait is longer than between two updates, or a large job would tell all its agents of each.
  tell_agents_timer_.Set(context_.now() + std::max(kSteadyTime, 2 * UpdatePeriod()),
                         [this] { streams_.PushWaitingFor(); });
}

void GatheringReport::EmitIfChanged() {
  v1::Event event;
  v1::Event::StillGathering& gathering = *event.mutable_still_gathering();
  gathering.set_waiting_for(shortfall_.text);
  gathering.set_obstacle(lifecycle_.gatherer()->Obstacle());
  std::string text = gathering.waiting_for() + gathering.obstacle();
  if (text == emitted_) return;
  emitted_ = std::move(text);
  next_event_ = context_.now() + kGatheringEventPeriod;
  context_.Emit(std::move(event));
}

void GatheringReport::Clear() {
  for (Timer* timer : {&update_timer_, &tell_agents_timer_, &event_timer_}) timer->Clear();
  shortfall_ = {};
  emitted_.clear();
  streams_.SetWaitingFor("");
}

}  // namespace muster
