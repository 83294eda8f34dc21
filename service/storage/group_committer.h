#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/mutex.h"
#include "base/work_queue.h"
#include "service/core/effects.h"

namespace muster {

// Commits writes on a thread of its own. All that arrive during one commit go into the next, so one
// fsync serves many calls. A commit that fails, as on a full disk, is repeated until it succeeds or
// this object is destroyed.
class GroupCommitter {
 public:
  // All three are called on that thread. `warn` is told when commits begin and cease to fail.
  GroupCommitter(std::function<absl::Status(const std::vector<Write>&)> commit,
                 std::function<void(uint64_t serial)> on_committed,
                 std::function<void(const std::string&)> warn);
  // Commits what is left, but repeats nothing.
  ~GroupCommitter();

  // Returns at once. `on_committed` later gets this serial, or a higher one. Thread-safe.
  void Submit(std::vector<Write> writes, uint64_t serial);
  // Runs `read` on that thread between two commits, also while they fail. Thread-safe.
  void BetweenCommits(std::function<void()> read);
  // Returns roughly how much memory the writes take that are not committed yet. Thread-safe.
  int64_t backlog_bytes() const { return backlog_bytes_; }

 private:
  void CommitWaiting();
  void RunReads();
  // Returns false if this object is being destroyed.
  bool WaitToRetry();

  const std::function<absl::Status(const std::vector<Write>&)> commit_;
  const std::function<void(uint64_t)> on_committed_;
  const std::function<void(const std::string&)> warn_;
  // Once a batch is dropped, no later one may be committed. Only the thread uses this.
  bool gave_up_ = false;
  std::atomic<int64_t> backlog_bytes_ = 0;

  Mutex mutex_;
  CondVar closed_;
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<Write> waiting_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::function<void()>> reads_ ABSL_GUARDED_BY(mutex_);
  uint64_t serial_ ABSL_GUARDED_BY(mutex_) = 0;

  WorkQueue thread_;
};

}  // namespace muster
