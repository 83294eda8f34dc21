#pragma once

#include <string>

#include "service/core/job/control_streams.h"

namespace muster {

// Tells agents, watchers and the operator what a gathering job waits for. Finding that out costs
// O(tasks), so it is done a few times a second at most, and the result is kept.
class GatheringReport {
 public:
  GatheringReport(JobContext& context, const Lifecycle& lifecycle, ControlStreams& streams)
      : context_(context), lifecycle_(lifecycle), streams_(streams) {}

  // The result is out of date, and will be renewed soon.
  void Invalidate();
  // Renews the result now. The job must be gathering.
  void Update();
  // The attempt has been placed, and waits for nobody.
  void Clear();

  const Shortfall& shortfall() const { return shortfall_; }
  // Returns whether shortfall() has changed since the last call.
  bool TakeChanged() { return std::exchange(changed_, false); }

 private:
  absl::Duration UpdatePeriod() const;
  void EmitIfChanged();

  JobContext& context_;
  const Lifecycle& lifecycle_;
  ControlStreams& streams_;
  Shortfall shortfall_;
  bool changed_ = false;
  Timer update_timer_{context_.timers};
  Timer tell_agents_timer_{context_.timers};

  // What the last event said, and when the next may come.
  std::string emitted_;
  absl::Time next_event_ = absl::InfinitePast();
  Timer event_timer_{context_.timers};
};

}  // namespace muster
