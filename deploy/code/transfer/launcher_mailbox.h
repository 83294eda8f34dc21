#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/mutex.h"
#include "deploy/code/code.pb.h"

namespace muster {

// Lets an agent's threads talk with the launcher about the code in blocking calls. It holds few
// messages, since the launcher sends blocks only on request, and each other kind once. Thread-safe.
class LauncherMailbox {
 public:
  // `send` must be thread-safe.
  explicit LauncherMailbox(std::function<void(CodeMessage)> send) : send_(std::move(send)) {}

  void Send(CodeMessage message) const { send_(std::move(message)); }
  void Deliver(CodeMessage message);
  // Takes the oldest message of that kind. Fails with CANCELLED once `cancel` has been delivered.
  absl::StatusOr<CodeMessage> Await(CodeMessage::KindCase kind);

  // The thread that does the work calls the first with its result, and the second returns that. The
  // second also fails on `cancel`, and with DEADLINE_EXCEEDED after `timeout`.
  void FinishWork(absl::Status result);
  absl::Status AwaitWork(absl::Duration timeout);

 private:
  const std::function<void(CodeMessage)> send_;
  Mutex mutex_;
  CondVar changed_;
  std::deque<CodeMessage> messages_ ABSL_GUARDED_BY(mutex_);
  absl::Status cancelled_ ABSL_GUARDED_BY(mutex_);
  std::optional<absl::Status> work_result_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace muster
