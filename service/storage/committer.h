#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "base/work_queue.h"
#include "service/core/effects.h"

namespace muster {

// Commits writes on a thread of its own. All that arrive during one commit go
// into the next, so one fsync serves many calls. A commit that fails, as on a
// full disk, is repeated until it succeeds or the committer is destroyed.
class Committer {
 public:
  // Both are called on that thread.
  Committer(std::function<absl::Status(const std::vector<Write>&)> commit,
            std::function<void(uint64_t serial)> on_committed);
  // Tries once more to commit what is left.
  ~Committer();

  void Submit(std::vector<Write> writes, uint64_t serial);

 private:
  void CommitWaiting();

  const std::function<absl::Status(const std::vector<Write>&)> commit_;
  const std::function<void(uint64_t)> on_committed_;
  absl::Notification ending_;
  // A batch was dropped, so no later one may be committed.
  bool gave_up_ = false;

  absl::Mutex mutex_;
  std::vector<Write> waiting_;
  uint64_t serial_ = 0;

  WorkQueue thread_;
};

}  // namespace muster
