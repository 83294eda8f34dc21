#include "service/rpc/log_queue.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>

#include "base/clock.h"
#include "base/diagnostics.h"
#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "base/work_queue.h"

namespace muster {
namespace {

// This holds the registrations of several thousand hosts.
constexpr size_t kMaxQueuedLogBytes = size_t{1} << 20;
constexpr absl::Duration kLogFlushTimeout = absl::Seconds(1);

// Diagnostics are written to a pipe, which one thread empties at once. Another writes to stderr.
class LogQueue final : public google::LogSink {
 public:
  explicit LogQueue(Pipe pipe) : pipe_(std::move(pipe)) {
    PCHECK(fcntl(pipe_.read.get(), F_SETFL, O_NONBLOCK) == 0);
    reader_.Post([this] {
      pollfd readable{.fd = pipe_.read.get(), .events = POLLIN};
      while (true) {
        poll(&readable, 1, -1);
        const MutexLock lock(mutex_);
        ReadPipe();
      }
    });
  }

  int input() const { return pipe_.write.get(); }

  void Say(const std::string& text) {
    const MutexLock lock(mutex_);
    ReadPipe();  // What was logged before comes first.
    Add(absl::StrCat("muster: ", text, "\n"), /*lines=*/1);
  }

  // Returns whether the queue became empty in time.
  bool Flush() {
    const absl::Time deadline = MonotonicNow() + kLogFlushTimeout;
    const MutexLock lock(mutex_);
    ReadPipe();
    while (queued_bytes_ > 0 && MonotonicNow() < deadline) {
      written_.Wait(mutex_, deadline - MonotonicNow());
    }
    return queued_bytes_ == 0;
  }

  // As a sink of glog's, this only gets a failed CHECK's line out before the process ends.
  void send(google::LogSeverity severity, const char* /*path*/, const char* /*file*/, int /*line*/,
            const google::LogMessageTime& /*time*/, const char* /*text*/,
            size_t /*size*/) override {
    dying_ = severity == google::GLOG_FATAL;
  }
  void WaitTillSent() override {
    if (dying_) Flush();
  }

 private:
  void ReadPipe() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    std::array<char, 65536> buffer;  // That is all that a pipe holds.
    const ssize_t count = read(pipe_.read.get(), buffer.data(), buffer.size());
    for (ssize_t i = 0; i < count; ++i) {
      unfinished_line_ += buffer[i];
      if (buffer[i] == '\n') Add(std::exchange(unfinished_line_, ""), /*lines=*/1);
    }
  }

  // `lines` is how many are lost if this one is. After a drop, nothing more is taken until the
  // queue is empty, so that the count stands where the lines are missing.
  void Add(std::string line, int64_t lines) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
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
      Add(absl::StrCat("muster: dropped ", Plural(count, "line"),
                       " of the log that stderr did not take; each job's events are in the file "
                       "jobs/ID/events of the state directory\n"),
          count);
    }
    written_.NotifyAll();
  }

  static inline thread_local bool dying_ = false;

  const Pipe pipe_;
  Mutex mutex_;
  CondVar written_;
  std::string unfinished_line_ ABSL_GUARDED_BY(mutex_);
  size_t queued_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t dropped_ ABSL_GUARDED_BY(mutex_) = 0;
  WorkQueue writer_;
  WorkQueue reader_;
};

LogQueue* log_queue = nullptr;

}  // namespace

absl::Status StartLogQueue() {
  if (log_queue == nullptr) {
    ASSIGN_OR_RETURN(Pipe pipe, MakePipe());
    log_queue = new LogQueue(std::move(pipe));
    google::AddLogSink(log_queue);
  }
  SetDiagnosticsOutput(log_queue->input());
  return absl::OkStatus();
}

void SayThroughLogQueue(const std::string& text) { log_queue->Say(text); }

void StopLogQueue() {
  if (log_queue != nullptr && log_queue->Flush()) SetDiagnosticsOutput(STDERR_FILENO);
}

}  // namespace muster
