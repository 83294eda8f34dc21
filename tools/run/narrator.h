#pragma once

#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"
#include "base/event_loop.h"
#include "base/work_queue.h"
#include "client/logs/renderer.h"
#include "muster/v1/job.pb.h"

namespace muster {

// Tells the user what the job waits for, and its notices. It says nothing of a
// quick start. Use it from the loop, which it never blocks. Its thread may block,
// so it must live until the process exits.
class Narrator {
 public:
  Narrator(EventLoop& loop, Renderer& renderer) : loop_(loop), renderer_(renderer) {}

  void Update(const v1::JobStatus& job);
  // What the launcher is busy with, or empty.
  void SetActivity(const std::string& text) { activity_ = text; }
  // Says each text once, however many agents repeat it.
  void Say(const std::string& text);
  // Shows no more progress.
  void Stop();
  // From another thread: blocks until all has been said.
  void Drain() { speaker_.Drain(); }

 private:
  void ShowProgress();

  EventLoop& loop_;
  Renderer& renderer_;
  WorkQueue speaker_;
  absl::flat_hash_set<std::string> said_;

  std::string waiting_for_;
  std::string activity_;
  absl::Time waiting_since_;
  // The last progress shown in this wait, and when.
  std::string shown_;
  absl::Time shown_at_;
  EventLoop::Subscription tick_;
};

}  // namespace muster
