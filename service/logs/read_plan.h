#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "proto/log_request.h"
#include "service/logs/log_query.h"
#include "service/logs/log_view.h"

namespace muster {

// Finds the records that a read needs by walking back along the chains of the selected streams, so
// that its cost follows what is shown and not what is stored.
class ReadPlan {
 public:
  // Where a stream's tail begins: a record, and the bytes to skip in it. With a
  // pattern, those are bytes of what the pattern leaves.
  struct Start {
    int64_t serial = 0;
    size_t skip = 0;
  };

  // `last_records` must have been taken no earlier than `snapshot`. A tail is counted back from the
  // serial `until`. The query must outlive the plan.
  ReadPlan(const LogQuery& query, const JobLog::Snapshot& snapshot,
           std::vector<JobLog::LastRecord> last_records, int64_t until);

  // Works until the view's budget is exhausted. Returns whether the plan is complete.
  bool Advance(LogView& view);

  // Returns the first position from `position` on that is worth reading.
  int64_t Skip(int64_t position);
  // Returns where the stream begins in a tail, or null if it has no part in it.
  const Start* StartOf(const StreamKey& key) const;

 private:
  // The walk back along one of the current task's streams.
  struct Walk {
    StreamKey key;
    // The newest record not yet visited.
    LogRecord record;
    // A line of this stream is in the tail, and its beginning is yet to be found.
    bool in_line = false;
    bool seen_data = false;
  };

  void BeginTask(LogView& view);
  // Returns whether there is a record at `position` that the read may need.
  bool MoveTo(LogView& view, Walk& walk, int64_t position);
  // Returns whether the walk must go further back.
  bool CountLines(LogView& view, Walk& walk);
  void List(int64_t position);

  const LogQuery& query_;
  const int64_t file_end_;
  const int64_t until_;
  std::vector<JobLog::LastRecord> last_records_;
  size_t next_stream_ = 0;
  std::vector<Walk> walks_;
  int64_t lines_wanted_ = 0;

  absl::flat_hash_map<StreamKey, Start> starts_;
  // These are the records to read below `file_end_`, which a complete plan has in falling order. If
  // they are too many to list, everything from `scan_from_` on is read.
  std::vector<int64_t> positions_;
  bool listing_ = true;
  int64_t scan_from_;
};

}  // namespace muster
