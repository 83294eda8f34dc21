#pragma once

#include <cstdint>
#include <limits>
#include <string>

#include "client/logs/display.h"
#include "client/logs/line_splitter.h"

namespace muster {

// Off a terminal, a stream shows at most one frame of a progress bar, and one gap, in this time.
inline constexpr absl::Duration kFramePeriod = absl::Seconds(5);

// Prints one stream of one task, as prefixed lines, raw bytes or JSON. It holds the stream's
// unfinished line. Not thread-safe. The display must outlive it.
class StreamPrinter {
 public:
  StreamPrinter(const v1::LogChunk& first_chunk, Display& display);

  // `held_by_others` is the sum of held_bytes() over all other streams.
  void Write(const v1::LogChunk& chunk, absl::Time now, size_t held_by_others);
  // Writes the unfinished line, if there is one, as though it had ended.
  void EndLine();
  // Writes what is new of the unfinished line, and leaves the screen's line open for the rest.
  void ShowUnfinished();
  // Writes the current frame of a bar that stands still, if its next frame is due.
  void ShowStillBar(absl::Time now);
  // Forgets the unfinished line without writing it.
  void DiscardLine();
  // Says how many bytes were dropped since the last report, if any were.
  void ReportGap();

  const LineSplitter& line() const { return splitter_; }
  size_t held_bytes() const { return splitter_.text().size(); }
  // Whether all of the unfinished line has been written, even if another line has cut it off.
  bool all_shown() const { return shown_ >= held_bytes(); }
  // Whether the start of the unfinished line was too long to hold, and has been written.
  bool spilled() const { return spilled_; }
  // When the unfinished line began, and when it last grew.
  absl::Time begun_at() const { return begun_at_; }
  absl::Time grown_at() const { return grown_at_; }
  int64_t offset() const { return label_.offset(); }
  const std::string& prefix() const { return prefix_; }
  const Screen& screen() const { return screen_; }
  // Whether its unfinished line is drawn in a live row of a terminal, and not written.
  bool UsesLiveRows() const { return screen_.live() && options_.format == RenderOptions::kText; }

 private:
  static constexpr double kLongAgo = -std::numeric_limits<double>::infinity();

  void NoteGap(int64_t bytes, double time);
  void PrintLines(absl::string_view bytes, size_t held_by_others);
  void ShowLine(absl::string_view text);
  void ShowFrame(absl::string_view text, double time);

  Display& display_;
  const RenderOptions options_;
  Screen& screen_;
  // Its `time` is that of the last bytes, and its `offset` the one after them.
  v1::LogChunk label_;
  std::string prefix_;
  LineSplitter splitter_;
  absl::Time now_;
  absl::Time begun_at_;
  absl::Time grown_at_;
  // How many bytes of the unfinished line are on the screen's open line.
  size_t shown_ = 0;
  bool spilled_ = false;
  std::string last_frame_;
  int64_t unreported_gap_ = 0;
  // When the last frame and the last gap were written, in the seconds of a chunk's `time`.
  double frame_time_ = kLongAgo;
  double gap_time_ = kLongAgo;
};

}  // namespace muster
