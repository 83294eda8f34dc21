#include "deploy/code/transfer/launcher_mailbox.h"

#include <algorithm>

#include "base/clock.h"

namespace muster {

void LauncherMailbox::Deliver(CodeMessage message) {
  const MutexLock lock(mutex_);
  if (message.has_cancel()) {
    cancelled_.Update(absl::CancelledError(message.cancel()));
  } else {
    messages_.push_back(std::move(message));
  }
  changed_.NotifyAll();
}

absl::StatusOr<CodeMessage> LauncherMailbox::Await(CodeMessage::KindCase kind) {
  const MutexLock lock(mutex_);
  while (cancelled_.ok()) {
    const auto found = std::ranges::find(messages_, kind, &CodeMessage::kind_case);
    if (found != messages_.end()) {
      CodeMessage message = std::move(*found);
      messages_.erase(found);
      return message;
    }
    changed_.Wait(mutex_);
  }
  return cancelled_;
}

void LauncherMailbox::FinishWork(absl::Status result) {
  const MutexLock lock(mutex_);
  work_result_ = std::move(result);
  changed_.NotifyAll();
}

absl::Status LauncherMailbox::AwaitWork(absl::Duration timeout) {
  const absl::Time deadline = MonotonicNow() + timeout;
  const MutexLock lock(mutex_);
  while (!work_result_) {
    if (!cancelled_.ok()) return cancelled_;
    if (MonotonicNow() >= deadline) return absl::DeadlineExceededError("");
    changed_.Wait(mutex_, deadline - MonotonicNow());
  }
  absl::Status result = *std::move(work_result_);
  work_result_.reset();
  return result;
}

}  // namespace muster
