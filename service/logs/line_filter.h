#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "proto/log_request.h"
#include "service/logs/log_view.h"

namespace re2 {
class RE2;
}

namespace muster {

// Names a record's data from byte `from` on.
struct LinePiece {
  int64_t position = 0;
  size_t from = 0;
};

// Does `grep` over records. A line belongs to the record in which it ends, and its earlier pieces
// are found through the stream's chain. So what a record gives depends on nothing that the reader
// has seen, and a read can resume anywhere. Not thread-safe.
class LineFilter {
 public:
  static absl::StatusOr<std::unique_ptr<LineFilter>> Make(const std::string& pattern);
  ~LineFilter();

  // Leaves in the record's data only the matching lines that end there. With
  // `last`, the stream ends there too, and an unfinished line gets a newline.
  // Returns the earlier pieces of the first line, if that matches.
  std::vector<LinePiece> Apply(LogView& view, bool last, LogRecord& record);

 private:
  // What follows the last newline of the record at `position`. It is only a cache.
  struct UnfinishedLine {
    int64_t position = 0;
    std::string text;
  };

  LineFilter() = default;
  bool Matches(absl::string_view line, bool begins = true, bool ends = true) const;
  // Appends to `kept` those of the whole lines that match.
  void KeepMatching(absl::string_view lines, std::string& kept) const;
  bool MatchesInPieces(LogView& view, const std::vector<LinePiece>& pieces,
                       absl::string_view ending) const;

  std::unique_ptr<re2::RE2> pattern_;
  // If it is set, this matches a run of lines whenever `pattern_` matches one of them.
  std::unique_ptr<re2::RE2> prefilter_;
  absl::flat_hash_map<StreamKey, UnfinishedLine> unfinished_;
};

}  // namespace muster
