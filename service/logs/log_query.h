#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "muster/v1/logs.pb.h"
#include "proto/log_request.h"
#include "service/logs/line_filter.h"

namespace muster {

// What a reader asked for, in the form in which it is tested against records.
struct LogQuery {
  bool Selects(const StreamKey& key, const std::string& host) const;
  // Calls LineFilter::Apply(), or does nothing if there is no pattern.
  std::vector<LinePiece> Grep(LogView& view, LogRecord& record) const;

  // The request's `attempt` is resolved, and so is not negative.
  v1::ReadLogsRequest request;
  std::unique_ptr<LineFilter> filter;
  // The positions of the records after which this read will see no more of their
  // streams, though those have not ended.
  absl::flat_hash_set<int64_t> final_records;
};

}  // namespace muster
