#include "client/logs/printer.h"

#include <sys/stat.h>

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

// Past either, a line is written as it comes, and another task's may interrupt it.
constexpr size_t kLongestHeldLine = 16 * kMiB;
constexpr size_t kMostHeldBytes = 64 * kMiB;
constexpr double kSecondsBetweenFrames = 5;
constexpr absl::Duration kFoldWindow = absl::Seconds(1);

bool IsOneFile(int first, int second) {
  struct stat left {};
  struct stat right {};
  return fstat(first, &left) == 0 && fstat(second, &right) == 0 && left.st_dev == right.st_dev &&
         left.st_ino == right.st_ino;
}

}  // namespace

Printer::Printer(const RenderOptions& options) : options_(options), out_(options.out) {
  if (!IsOneFile(options.out, options.err)) own_err_.emplace(options.err);
}

Screen& Printer::ScreenFor(v1::LogChunk::Stream stream) {
  const bool merged = options_.merge_streams || options_.format == RenderOptions::kJson;
  return merged || stream == v1::LogChunk::STDOUT ? out_ : err();
}

bool Printer::HasLiveRows(const Source& source) const {
  return source.screen->live() && options_.format == RenderOptions::kText;
}

void Printer::Write(const v1::LogChunk& chunk, absl::Time now) {
  now_ = written_at_ = now;
  // The server closes the streams of lost hosts last, which is no change of attempt.
  if (chunk.attempt() != attempt_ && !chunk.data().empty()) {
    EndLines();
    attempt_ = chunk.attempt();
    if (options_.format != RenderOptions::kJson) {
      Print(absl::StrCat("muster: --- output of attempt ", attempt_, " ---\n"));
    }
  }
  const StreamKey key(chunk);
  Source& source = Begin(key, chunk);
  // After a resume, the server does not know what was shown.
  MarkGap(source, std::min(chunk.dropped(), chunk.offset() - source.label.offset()), chunk.time());
  source.label.set_offset(chunk.offset() + std::ssize(chunk.data()));
  if (!chunk.data().empty()) {
    source.label.set_time(chunk.time());
    SetPrefix(source);
    Feed(source, chunk.data());
  }
  if (chunk.end()) {
    EndLine(source);
    ReportGap(source);
  }
  if (source.splitter.text().empty() && !source.spilled) {
    unfinished_.erase(key);
  } else {
    unfinished_.try_emplace(key, &source);
  }
  if (chunk.end()) sources_.erase(key);
  if (options_.fold) ReleaseFolded(absl::InfinitePast());
}

Printer::Source& Printer::Begin(const StreamKey& key, const v1::LogChunk& chunk) {
  const auto [entry, first] = sources_.try_emplace(key);
  Source& source = entry->second;
  if (!first) return source;
  source.label = WithoutData(chunk);
  source.label.set_offset(0);
  source.screen = &ScreenFor(chunk.stream());
  return source;
}

void Printer::SetPrefix(Source& source) const {
  if (options_.format == RenderOptions::kJson) {
    source.prefix = JsonLabel(source.label);
  } else if (source.prefix.empty() || options_.timestamps) {
    source.prefix = LinePrefix(TaskName(source.label.task()), source.screen->colour());
    if (options_.timestamps) source.prefix += LineTime(source.label.time());
  }
}

void Printer::MarkGap(Source& source, int64_t bytes, double time) {
  if (bytes > 0) {
    EndLine(source);
    source.unreported_gap += bytes;
  }
  // Programs read the other formats, and need each gap in its place.
  const bool early = options_.format == RenderOptions::kText && time < source.next_gap_time;
  if (source.unreported_gap == 0 || early) return;
  source.next_gap_time = time + kSecondsBetweenFrames;
  ReportGap(source);
}

void Printer::ReportGap(Source& source) {
  const int64_t bytes = std::exchange(source.unreported_gap, 0);
  if (bytes == 0) return;
  ReleaseFolded(absl::InfiniteFuture());
  if (options_.format == RenderOptions::kJson) {
    out_.BeginLine();
    out_.Append(absl::StrCat(JsonLabel(source.label), R"("dropped":)", bytes, "}"));
    out_.EndLine();
    return;
  }
  Print(absl::StrCat("muster: --- gap: ", HumanBytes(bytes), " of the ",
                     StreamName(source.label.stream()), " of ", TaskName(source.label.task()),
                     " dropped ---\n"));
}

void Printer::Feed(Source& source, absl::string_view bytes) {
  Screen& screen = *source.screen;
  if (options_.format == RenderOptions::kRaw) {
    // No newline of ours may come between a task's bytes, so only a terminal's
    // line counts as open.
    if (!screen.IsOpenFor(this)) screen.BeginLine();
    screen.Append(bytes);
    screen.LeaveOpen(screen.terminal() && bytes.back() != '\n' ? this : nullptr);
    return;
  }
  const size_t held = source.splitter.text().size();
  source.splitter.Feed(
      bytes, [&](absl::string_view line) { ShowLine(source, line); },
      [&](absl::string_view frame) { ShowFrame(source, frame, source.label.time()); });
  const size_t holding = source.splitter.text().size();
  unfinished_bytes_ += holding - held;
  source.fed_at = now_;
  if (holding < bytes.size() || held == 0) source.begun_at = now_;
  if (holding > kLongestHeldLine || (holding > 0 && unfinished_bytes_ > kMostHeldBytes) ||
      (source.spilled && screen.IsOpenFor(&source) && !source.splitter.is_bar())) {
    ShowUnfinished(source);
    Forget(source);
    source.spilled = true;
  }
}

void Printer::ShowLine(Source& source, absl::string_view text) {
  Screen& screen = *source.screen;
  const size_t shown = std::exchange(source.shown, 0);
  const bool spilled = std::exchange(source.spilled, false);
  if (!source.last_frame.empty() && std::exchange(source.last_frame, {}) == text) return;
  if (options_.format == RenderOptions::kJson) return ShowJson(source, text, /*partial=*/false);
  if (screen.IsOpenFor(&source)) {
    text.remove_prefix(std::min(shown, text.size()));
  } else if (spilled && text.empty()) {
    return;
  } else if (options_.fold && text.size() < kMiB) {
    return folder_.Add(source.label, text, now_);
  } else {
    if (options_.fold) ReleaseFolded(absl::InfiniteFuture());
    screen.BeginLine();
    screen.Append(source.prefix);
  }
  screen.Append(text);
  screen.EndLine();
}

void Printer::ShowFrame(Source& source, absl::string_view text, double time) {
  const bool open = source.screen->IsOpenFor(&source);
  if (!open &&
      (HasLiveRows(source) || time < source.next_frame_time || text == source.last_frame)) {
    source.shown = 0;
    return;
  }
  source.next_frame_time = time + kSecondsBetweenFrames;
  ShowLine(source, text);
  if (text.size() <= 4 * kKiB) source.last_frame = std::string(text);
}

void Printer::ShowUnfinished(Source& source) {
  const absl::string_view text = source.splitter.text();
  if (options_.format == RenderOptions::kJson) return ShowJson(source, text, /*partial=*/true);
  Screen& screen = *source.screen;
  if (!screen.IsOpenFor(&source)) {
    ReleaseFolded(absl::InfiniteFuture());
    screen.BeginLine();
    screen.Append(source.prefix);
    source.shown = 0;
  }
  screen.Append(text.substr(std::exchange(source.shown, text.size())));
  screen.LeaveOpen(&source);
}

void Printer::ShowJson(Source& source, absl::string_view text, bool partial) {
  json_ = source.prefix;
  AppendJsonText(text, json_);
  json_ += partial ? R"(,"partial":true})" : "}";
  out_.BeginLine();
  out_.Append(json_);
  out_.EndLine();
}

void Printer::EndLine(Source& source) {
  const LineSplitter& splitter = source.splitter;
  const std::string frame = splitter.is_bar() ? splitter.Frame() : "";
  const absl::string_view text = splitter.is_bar() ? frame : splitter.text();
  if (!text.empty() || source.spilled || source.screen->IsOpenFor(&source)) ShowLine(source, text);
  Forget(source);
}

void Printer::Forget(Source& source) {
  unfinished_bytes_ -= source.splitter.text().size();
  source.splitter.Reset();
  source.shown = 0;
}

void Printer::EndLines() {
  for (const auto& [key, source] : std::exchange(unfinished_, {})) EndLine(*source);
  for (auto& [key, source] : sources_) ReportGap(source);
  ReleaseFolded(absl::InfiniteFuture());
}

void Printer::ReleaseFolded(absl::Time before) {
  folder_.Release(before, [&](const LineFolder::Line& line) {
    Screen& screen = ScreenFor(line.stream);
    screen.BeginLine();
    screen.Append(LinePrefix(line.tasks, screen.colour()));
    if (options_.timestamps) screen.Append(LineTime(line.time));
    screen.Append(line.text);
    screen.EndLine();
  });
}

void Printer::Print(absl::string_view lines) {
  // In order, for one who reads both descriptors through pipes.
  out_.Flush();
  err().BeginLine();
  err().Append(lines);
  err().Flush();
}

bool Printer::Refresh(absl::Time now) {
  now_ = now;
  out_.CheckForeground();
  if (own_err_) own_err_->CheckForeground();
  ReleaseFolded(now - kFoldWindow);
  ShowWaitingLines();
  prompt_.reset();
  DrawLiveRows(out_);
  out_.Flush();
  if (own_err_) {
    DrawLiveRows(*own_err_);
    own_err_->Flush();
  }
  const bool recent = now - written_at_ < absl::Seconds(kSecondsBetweenFrames + 1);
  return !folder_.empty() || (recent && !unfinished_.empty());
}

}  // namespace muster
