// Waits for a file system that may have stopped answering, as NFS does without its server.
//
// A call on such a file system blocks its thread until the mount is back or the process is killed.
// So a thread that serves signals, a lease or a deadline never makes one: it hands the call to a
// work queue. These helpers notice a hung mount, name it, and leave the blocked thread behind.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/work_queue.h"

namespace muster {

// A file system that is silent for this long is named to the user.
inline constexpr absl::Duration kHungAfter = absl::Seconds(2);

// Returns "the file system of PATH has not answered for 5s". The path is made printable.
std::string DescribeHang(const std::string& path, absl::Duration silence);

// A work queue whose destructor does not wait. If work is still running then, its thread is left
// to the process's exit, so the work must own all that it uses.
class AbandonableQueue {
 public:
  AbandonableQueue() = default;
  AbandonableQueue(const AbandonableQueue&) = delete;
  AbandonableQueue& operator=(const AbandonableQueue&) = delete;
  ~AbandonableQueue();

  WorkQueue* operator->() const { return queue_.get(); }
  bool idle() const { return queue_->Drain(absl::ZeroDuration()); }

 private:
  std::unique_ptr<WorkQueue> queue_ = std::make_unique<WorkQueue>();
};

// Finds out whether the file system of a path answers, without changing it. It is not thread-safe.
class FileSystemProbe {
 public:
  // The path need not exist.
  explicit FileSystemProbe(std::string path) : path_(std::move(path)) {}

  // Returns for how long the last question has gone unanswered, and asks again if it has its
  // answer. It does not block, so call it at intervals.
  absl::Duration Poll();

 private:
  const std::string path_;
  absl::Time asked_at_;
  AbandonableQueue asker_;
};

struct FileWait {
  // The file or directory that the work uses.
  std::string path;
  // The wait ends when the file system has been silent for this long. Slow work has no limit.
  absl::Duration timeout = absl::InfiniteDuration();
  // If this is set, it is called once, with DescribeHang(), after kHungAfter of silence.
  std::function<void(const std::string& text)> on_hang;
  // These signals are blocked. One that is pending ends a wait that has lasted kHungAfter, and
  // stays pending.
  std::vector<int> stop_signals;
};

// Runs `work` on another thread, and returns its status. That thread has ended by then, so the
// caller may still fork.
//
// Fails with DEADLINE_EXCEEDED at the timeout, and with CANCELLED on a signal. The work then goes
// on if the file system returns, so it must own all that it uses, and the process should exit.
absl::Status RunFileWork(const FileWait& wait, std::function<absl::Status()> work);

// Does the same for work that returns a value.
template <typename T>
absl::StatusOr<T> RunFileWork(const FileWait& wait, std::function<absl::StatusOr<T>()> work) {
  const auto result = std::make_shared<std::optional<T>>();
  const absl::Status status = RunFileWork(wait, [result, work = std::move(work)] {
    absl::StatusOr<T> made = work();
    if (!made.ok()) return made.status();
    result->emplace(*std::move(made));
    return absl::OkStatus();
  });
  if (!status.ok()) return status;
  return std::move(**result);
}

}  // namespace muster
