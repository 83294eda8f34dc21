// A job's records as a reader sees them during one slice of its work, whether
// they are in the file or in memory.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/log_file.h"
#include "service/logs/job_log.h"

namespace muster {

class LogView {
 public:
  // NOT_FOUND if the job was removed.
  static absl::StatusOr<LogView> Open(JobLog& log, bool with_memory);

  const JobLog::Snapshot& snapshot() const { return snapshot_; }
  // As JobLog::Heads(). They may be newer than the snapshot.
  bool Heads(const JobLog::Selector& selects, std::vector<JobLog::Head>& heads) const {
    return log_->Heads(selects, snapshot_.holding, heads);
  }

  // These fail if the record is damaged or has left memory.
  bool ReadHead(int64_t position, LogRecord& record);
  bool ReadData(LogRecord& record);
  // The head of the record at `position` in the file, or of the first sound one
  // after it. `position` is moved there, or to the end.
  bool ReadHeadFrom(int64_t& position, LogRecord& record);
  // The head of the first record in memory whose serial is above `serial`.
  bool NextInMemory(int64_t serial, LogRecord& record) const;

  // The reader has had its turn, and should let the others have theirs.
  bool tired() const;
  // The damage that ReadData() and ReadHeadFrom() have met.
  const std::vector<std::string>& warnings() const { return warnings_; }
  void Warn(int64_t position);

 private:
  LogView(JobLog& log, JobLog::Snapshot snapshot) : log_(&log), snapshot_(snapshot) {}

  JobLog* log_;
  JobLog::Snapshot snapshot_;
  std::optional<LogFile> file_;
  int64_t work_ = 0;
  std::vector<std::string> warnings_;
};

}  // namespace muster
