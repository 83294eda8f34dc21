#include "client/logs/stream_printer.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/units.h"
#include "client/logs/line_format.h"
#include "proto/limits.h"
#include "proto/log_file.h"
#include "proto/tasks.h"

namespace muster {
namespace {

// Past either limit, a line is written as it comes, and another task's may interrupt it.
constexpr size_t kLongestHeldLine = 16 * kMiB;
constexpr size_t kMostHeldBytes = 64 * kMiB;

bool WithinFramePeriod(double last, double time) {
  return absl::Seconds(time - last) < kFramePeriod;
}

}  // namespace

StreamPrinter::StreamPrinter(const v1::LogChunk& first_chunk, Display& display)
    : display_(display),
      options_(display.options()),
      screen_(display.ScreenFor(first_chunk.stream())),
      label_(WithoutData(first_chunk)) {
  label_.set_offset(0);
}

void StreamPrinter::Write(const v1::LogChunk& chunk, absl::Time now, size_t held_by_others) {
  now_ = now;
  const absl::string_view bytes = chunk.data();
  // After a resume, the server does not know how much of a gap was shown already.
  NoteGap(std::min(chunk.dropped(), chunk.offset() - label_.offset()), chunk.time());
  label_.set_offset(chunk.offset() + std::ssize(bytes));
  if (!bytes.empty() && options_.format == RenderOptions::kRaw) {
    // No newline of ours may come between raw bytes, so all streams share the open line, and only
    // a terminal's line counts as open.
    if (!screen_.IsOpenFor(&display_)) screen_.BeginLine("");
    screen_.Append(bytes);
    screen_.LeaveOpen(screen_.terminal() && bytes.back() != '\n' ? &display_ : nullptr);
  } else if (!bytes.empty()) {
    label_.set_time(chunk.time());
    PrintLines(bytes, held_by_others);
  }
  if (!chunk.end()) return;
  EndLine();
  ReportGap();
}

void StreamPrinter::PrintLines(absl::string_view bytes, size_t held_by_others) {
  if (options_.format == RenderOptions::kJson) {
    prefix_ = JsonLabel(label_);
  } else if (prefix_.empty() || options_.timestamps) {
    prefix_ = LinePrefix(LineSource(options_.prefix, TaskName(label_.task()), label_.host()),
                         screen_.colour());
    if (options_.timestamps) prefix_ += LineTime(label_.time());
  }
  const size_t held_before = held_bytes();
  splitter_.Feed(
      bytes, [this](absl::string_view line) { ShowLine(line); },
      [this](absl::string_view frame) { ShowFrame(frame, label_.time()); });
  const size_t held = held_bytes();
  grown_at_ = now_;
  if (held < bytes.size() || held_before == 0) begun_at_ = now_;
  if (held > kLongestHeldLine || (held > 0 && held + held_by_others > kMostHeldBytes) ||
      (spilled_ && screen_.IsOpenFor(this) && !splitter_.is_bar())) {
    ShowUnfinished();
    DiscardLine();
    spilled_ = true;
  }
}

// Every line of a flood of output passes through here.
void StreamPrinter::ShowLine(absl::string_view text) {
  const size_t shown = std::exchange(shown_, 0);
  const bool spilled = std::exchange(spilled_, false);
  if (!last_frame_.empty()) {
    const std::string last_frame = std::exchange(last_frame_, {});
    if (text == last_frame) return;
  }
  if (options_.format == RenderOptions::kJson) {
    display_.PrintJson(prefix_, text, /*partial=*/false);
  } else if (screen_.IsOpenFor(this)) {
    screen_.EndLine(text.substr(std::min(shown, text.size())));
  } else if (spilled && text.empty()) {
    // Another stream's line has ended this one already.
  } else if (options_.fold && text.size() < kMiB) {
    display_.folder().Add(label_, text, now_);
  } else {
    if (options_.fold) display_.ReleaseFolded();
    screen_.BeginLine(prefix_);
    screen_.EndLine(text);
  }
}

void StreamPrinter::ShowFrame(absl::string_view text, double time) {
  const bool skipped =
      UsesLiveRows() || WithinFramePeriod(frame_time_, time) || text == last_frame_;
  if (skipped && !screen_.IsOpenFor(this)) {
    shown_ = 0;
    return;
  }
  frame_time_ = time;
  ShowLine(text);
  if (text.size() <= 4 * kKiB) last_frame_ = std::string(text);
}

void StreamPrinter::ShowStillBar(absl::Time now) {
  now_ = now;
  const double time = label_.time() + absl::ToDoubleSeconds(now - grown_at_);
  if (WithinFramePeriod(frame_time_, time)) return;
  if (const std::string frame = splitter_.Frame(); !frame.empty()) ShowFrame(frame, time);
}

void StreamPrinter::ShowUnfinished() {
  const absl::string_view text = splitter_.text();
  if (options_.format == RenderOptions::kJson) {
    display_.PrintJson(prefix_, text, /*partial=*/true);
    return;
  }
  if (!screen_.IsOpenFor(this)) {
    display_.ReleaseFolded();
    screen_.BeginLine(prefix_);
    shown_ = 0;
  }
  screen_.Append(text.substr(shown_));
  shown_ = text.size();
  screen_.LeaveOpen(this);
}

void StreamPrinter::EndLine() {
  const std::string frame = splitter_.is_bar() ? splitter_.Frame() : "";
  const absl::string_view text = splitter_.is_bar() ? frame : splitter_.text();
  if (!text.empty() || spilled_ || screen_.IsOpenFor(this)) ShowLine(text);
  DiscardLine();
}

void StreamPrinter::DiscardLine() {
  splitter_.Reset();
  shown_ = 0;
}

void StreamPrinter::NoteGap(int64_t bytes, double time) {
  if (bytes > 0) {
    EndLine();
    unreported_gap_ += bytes;
  }
  // Programs read the other formats, and need each gap in its place.
  const bool early = options_.format == RenderOptions::kText && WithinFramePeriod(gap_time_, time);
  if (unreported_gap_ == 0 || early) return;
  gap_time_ = time;
  ReportGap();
}

void StreamPrinter::ReportGap() {
  if (unreported_gap_ == 0) return;
  display_.ReleaseFolded();
  if (options_.format == RenderOptions::kJson) {
    screen_.BeginLine(JsonLabel(label_));
    screen_.EndLine(absl::StrCat(R"("dropped":)", unreported_gap_, "}"));
  } else {
    display_.Print(absl::StrCat("muster: --- gap: ", HumanBytes(unreported_gap_), " of the ",
                                StreamName(label_.stream()), " of ", TaskName(label_.task()),
                                " dropped ---\n"));
  }
  unreported_gap_ = 0;
}

}  // namespace muster
