#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/log_file.h"
#include "service/logs/job_log.h"

namespace muster {

// A job's records as a reader sees them during one turn, whether they are in the file or in memory.
class LogView {
 public:
  // Fails with NOT_FOUND if the job was removed.
  static absl::StatusOr<LogView> Open(JobLog& log, bool with_memory);

  const JobLog::Snapshot& snapshot() const { return snapshot_; }
  // See JobLog::LastRecords(). The records may be newer than the snapshot.
  bool LastRecords(const JobLog::Selector& selects,
                   std::vector<JobLog::LastRecord>& last_records) const {
    return log_->LastRecords(selects, snapshot_.has_overflow, last_records);
  }

  // These return false if the record is damaged or has left memory.
  bool ReadHead(int64_t position, LogRecord& record);
  bool ReadData(LogRecord& record);
  // This leaves compressed data as it is.
  bool ReadStoredData(LogRecord& record);
  // Reads the head of the record at `position` in the file, or of the first sound one after it.
  // `position` is moved there, or to the end.
  bool ReadHeadFrom(int64_t& position, LogRecord& record);
  // Reads the head of the first record in memory whose serial is above `serial`.
  bool NextInMemory(int64_t serial, LogRecord& record) const;

  // Returns whether the reader has read enough for one turn, and should let others go on.
  bool budget_exhausted() const;
  // Describes the damage that ReadData() and ReadHeadFrom() have met.
  const std::vector<std::string>& warnings() const { return warnings_; }
  void Warn(int64_t position);

 private:
  LogView(JobLog& log, JobLog::Snapshot snapshot) : log_(&log), snapshot_(snapshot) {}

  JobLog* log_;
  JobLog::Snapshot snapshot_;
  std::optional<LogFile> file_;
  int64_t spent_ = 0;
  std::vector<std::string> warnings_;
};

}  // namespace muster
