#pragma once

#include <atomic>

#include "base/event_loop.h"
#include "base/work_queue.h"
#include "client/keeper/keeper.pb.h"

namespace muster {

// Keeps an agent's files in place while a job runs for weeks: now and then it makes again what a
// cleaner has removed, and renews the times by which cleaners choose. It does so on a thread of its
// own. Its methods belong to the loop's thread.
class FileUpkeep {
 public:
  explicit FileUpkeep(EventLoop& loop, absl::Duration interval = absl::Minutes(1))
      : loop_(loop), interval_(interval) {}

  void Start(AgentFiles files);
  // Call it before the files are removed for good.
  void Stop() { stopped_ = true; }

 private:
  void Schedule();

  EventLoop& loop_;
  const absl::Duration interval_;
  AgentFiles files_;
  std::atomic<bool> stopped_ = false;
  EventLoop::Subscription timer_;
  WorkQueue thread_;
};

}  // namespace muster
