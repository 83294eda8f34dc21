#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"
#include "base/event_loop.h"
#include "base/work_queue.h"
#include "client/logs/renderer.h"
#include "muster/v1/job.pb.h"

namespace muster {

// Shows the user the job's notices, and what the job is waiting for. It shows no progress for a
// quick start. Use it from the loop's thread, which it never blocks: a queue does the writing.
class ProgressReporter {
 public:
  ProgressReporter(EventLoop& loop, Renderer& renderer) : loop_(loop), renderer_(renderer) {}

  void Update(const v1::JobStatus& job);
  // Sets what the launch is waiting for, which may be nothing.
  void SetActivity(const std::string& text) { activity_ = text; }
  // Says each text once, however many agents repeat it.
  void Say(const std::string& text);
  // Shows no more progress.
  void Stop();
  // Blocks until everything has been written. Any thread may call it.
  void Drain() { writer_.Drain(); }

 private:
  void ShowProgress();
  // Drops the write if very many wait, as for a terminal that stays blocked.
  void Write(std::function<void()> write);

  EventLoop& loop_;
  Renderer& renderer_;
  std::atomic<int> unwritten_ = 0;
  WorkQueue writer_;
  absl::flat_hash_set<std::string> said_;

  std::string waiting_for_;
  std::string activity_;
  absl::Time waiting_since_;
  // The progress that was last shown in this wait, and when it was.
  std::string shown_;
  absl::Time shown_at_;
  EventLoop::Subscription tick_;
};

}  // namespace muster
