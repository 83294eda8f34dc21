#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "muster/v1/job.pb.h"
#include "muster/v1/logs.pb.h"
#include "service/logs/job_log.h"
#include "service/logs/log_query.h"
#include "service/logs/read_plan.h"

namespace muster {

// One read of a job's log, done in short turns, between which it holds no file open. All that a
// resumed read needs is in its cursor. Not thread-safe.
class LogScan {
 public:
  struct Turn {
    v1::ReadLogsResponse response;
    // This is set if there is no more to do until the log has another version.
    std::optional<int64_t> caught_up_at;
  };

  static absl::StatusOr<std::unique_ptr<LogScan>> Make(const v1::JobStatus& job,
                                                       v1::ReadLogsRequest request);

  // Does a bounded amount of work. The response may have nothing in it.
  absl::StatusOr<Turn> TakeTurn(JobLog& log);

 private:
  struct Cursor {
    // The log's last serial when the read began.
    int64_t until = -1;
    // The next record in the file, and the serial of the last record dealt with.
    int64_t position = LogFile::kStart;
    int64_t serial = 0;
    // How many pieces of the next record's first line have been sent.
    int64_t pieces = 0;
    // The request's attempt, as it was resolved.
    int64_t attempt = 0;
  };

  LogScan() = default;
  void Begin(LogView& view);
  // Reads the head of the record after the cursor. Returns false if there is none.
  bool Next(LogView& view, LogRecord& record);
  // Leaves in `record_` and `pieces_` what the query selects. Returns false if that is nothing.
  bool Select(LogView& view);
  // Adds the next of `pieces_` to the response, or else `record_`. Returns its bytes of output.
  int64_t Send(LogView& view, v1::ReadLogsResponse& response);
  void AdvanceCursor();

  LogQuery query_;
  std::string job_id_;
  bool with_memory_ = true;
  Cursor cursor_;
  bool begun_ = false;
  std::optional<ReadPlan> plan_;
  bool planning_ = false;

  LogRecord record_;
  bool selected_ = false;
  std::vector<LinePiece> pieces_;
  // The offset up to which each stream has been dealt with.
  absl::flat_hash_map<StreamKey, int64_t> offsets_;
};

}  // namespace muster
