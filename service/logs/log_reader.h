#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "base/work_queue.h"
#include "service/logs/job_log.h"
#include "service/logs/log_scan.h"

namespace muster {

// One ReadLogs call. It gives its scan turns on `thread` until there is something to send, so that
// many readers share that thread. Dropping the last pointer to it cancels the read, though a
// callback that is under way may still come.
//
// It needs no lock, because it is in one place at a time: with its caller, in the thread's queue,
// or among the log's waiters.
class LogReader : public std::enable_shared_from_this<LogReader> {
 public:
  using Callback = std::function<void(absl::StatusOr<v1::ReadLogsResponse>)>;

  LogReader(std::shared_ptr<JobLog> log, std::unique_ptr<LogScan> scan, WorkQueue& thread)
      : log_(std::move(log)), scan_(std::move(scan)), thread_(thread) {}
  ~LogReader() { log_->CancelAwait(this); }

  // Calls back once, when there is something to send. Ask again when that has been written, unless
  // it was an error or has `end` set. A reader that is not asked costs nothing.
  void Next(Callback callback);

 private:
  std::function<void()> IfStillAlive(void (LogReader::*method)());
  void Continue();
  void ScheduleTurn();
  void TakeTurn();

  const std::shared_ptr<JobLog> log_;
  const std::unique_ptr<LogScan> scan_;
  WorkQueue& thread_;
  Callback callback_;
  std::optional<int64_t> caught_up_at_;
  bool answered_ = false;
};

}  // namespace muster
