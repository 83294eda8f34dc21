#include "service/core/lifecycle/stall_watch.h"

#include <algorithm>

namespace muster {

void StallWatch::Start() {
  if (context_.job.policy().stall_timeout_s() == 0) return;
  Restart();
  Check();
}

void StallWatch::NoteOutput(const Task& task) {
  if (!attempt_.IsSidecar(task)) Restart();
}

void StallWatch::Restart() {
  quiet_since_ = context_.now();
  quiet_.Start(quiet_since_, absl::Seconds(context_.job.policy().stall_timeout_s()));
}

bool StallWatch::MayHaveMissedOutput() const {
  return std::ranges::any_of(roster_.members(), [this](const Member& member) {
    return attempt_.HasOpenMainTask(member) &&
           (roster_.IsOverdue(member) || member.back_at > quiet_since_);
  });
}

void StallWatch::Check() {
  if (MayHaveMissedOutput()) Restart();
  if (quiet_.Expired(context_.now())) {
    stalled_ = true;
    context_.RequestStep();
  } else {
    timer_.Set(quiet_.next_check(), [this] { Check(); });
  }
}

}  // namespace muster
