#include "service/rpc/log_queue.h"

#include <unistd.h>

#include <csignal>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/diagnostics.h"
#include "base/file.h"
#include "base/mutex.h"
#include "base/signal_reader.h"
#include "base/text.h"
#include "base/work_queue.h"

namespace muster {
namespace {

// This holds the registrations of several thousand hosts.
constexpr size_t kMaxQueuedLogBytes = size_t{1} << 20;
constexpr absl::Duration kLogFlushTimeout = absl::Seconds(1);

class LogQueue {
 public:
  // Under `stty tostop`, a line from the background would otherwise suspend the whole server.
  LogQueue() {
    writer_.Post([] { BlockSignals({SIGTTOU}); });
  }

  void Add(std::string line) {
    const MutexLock lock(mutex_);
    Enqueue(std::move(line), /*lines=*/1);
  }

  // Returns whether the queue became empty in time.
  bool Flush() {
    const absl::Time deadline = MonotonicNow() + kLogFlushTimeout;
    const MutexLock lock(mutex_);
    while (queued_bytes_ > 0 && MonotonicNow() < deadline) {
      written_.Wait(mutex_, deadline - MonotonicNow());
    }
    return queued_bytes_ == 0;
  }

 private:
  // `lines` is how many are lost if this one is. After a drop, nothing more is taken until the
  // queue is empty, so that the count stands where the lines are missing.
  void Enqueue(std::string line, int64_t lines) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (queued_bytes_ > 0 && (dropped_ > 0 || queued_bytes_ + line.size() > kMaxQueuedLogBytes)) {
      dropped_ += lines;
      return;
    }
    queued_bytes_ += line.size();
    writer_.Post([this, line = std::move(line), lines] { Write(line, lines); });
  }

  // A closed stderr is only a failed write, since a WorkQueue's thread blocks SIGPIPE.
  void Write(const std::string& line, int64_t lines) {
    const bool written = WriteAll(STDERR_FILENO, line).ok();
    const MutexLock lock(mutex_);
    queued_bytes_ -= line.size();
    if (!written) dropped_ += lines;
    if (written && queued_bytes_ == 0 && dropped_ > 0) {
      const int64_t count = std::exchange(dropped_, 0);
      Enqueue(
          absl::StrCat("muster: dropped ", Plural(count, "line"),
                       " of the log that stderr did not take; each job's events are in the file "
                       "jobs/ID/events of the state directory\n"),
          count);
    }
    written_.NotifyAll();
  }

  Mutex mutex_;
  CondVar written_;
  size_t queued_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t dropped_ ABSL_GUARDED_BY(mutex_) = 0;
  WorkQueue writer_;
};

LogQueue* log_queue = nullptr;

}  // namespace

void StartLogQueue() {
  if (log_queue == nullptr) log_queue = new LogQueue;
  SetDiagnosticsWriter([](std::string line, bool fatal) {
    log_queue->Add(std::move(line));
    if (fatal) log_queue->Flush();
  });
}

void SayThroughLogQueue(const std::string& text) {
  log_queue->Add(absl::StrCat("muster: ", Printable(text), "\n"));
}

void StopLogQueue() {
  if (log_queue != nullptr && log_queue->Flush()) SetDiagnosticsOutput(STDERR_FILENO);
}

}  // namespace muster
