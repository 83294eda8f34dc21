#include "client/logs/printer.h"

#include "absl/strings/str_cat.h"

namespace muster {

void Printer::Write(const v1::LogChunk& chunk, absl::Time now) {
  written_at_ = now;
  // The server closes the streams of lost hosts last, which is no change of attempt.
  if (chunk.attempt() != attempt_ && !chunk.data().empty()) {
    EndLines();
    attempt_ = chunk.attempt();
    if (display_.options().format != RenderOptions::kJson) {
      display_.Print(absl::StrCat("muster: --- output of attempt ", attempt_, " ---\n"));
    }
  }
  const StreamKey key(chunk);
  StreamPrinter& stream = streams_.try_emplace(key, chunk, display_).first->second;
  held_bytes_ -= stream.held_bytes();
  stream.Write(chunk, now, held_bytes_);
  held_bytes_ += stream.held_bytes();
  if (stream.held_bytes() == 0 && !stream.spilled()) {
    unfinished_.erase(key);
  } else {
    unfinished_.try_emplace(key, &stream);
  }
  if (chunk.end()) streams_.erase(key);
  // This releases lines only if the folder holds too many.
  display_.ReleaseFolded(absl::InfinitePast());
}

void Printer::EndLines() {
  for (const auto& [key, stream] : unfinished_) stream->EndLine();
  unfinished_.clear();
  held_bytes_ = 0;
  for (auto& [key, stream] : streams_) stream.ReportGap();
  display_.ReleaseFolded();
}

void Printer::NoteTypedLine() {
  display_.out().AbandonRows();
  display_.err().AbandonRows();
  const auto answered = prompt_ ? unfinished_.find(*prompt_) : unfinished_.end();
  if (answered == unfinished_.end()) return;
  held_bytes_ -= answered->second->held_bytes();
  answered->second->DiscardLine();
  unfinished_.erase(answered);
}

bool Printer::Refresh(absl::Time now) {
  Screen* const both[] = {&display_.out(), &display_.err()};
  const absl::Span<Screen* const> screens(both, both[0] == both[1] ? 1 : 2);
  for (Screen* screen : screens) screen->CheckForeground();
  display_.ReleaseFolded(now - display_.options().fold_window);
  const absl::Duration silence = now - written_at_;
  ShowWaitingLines(unfinished_, display_.options(), now, silence);
  prompt_.reset();
  for (Screen* screen : screens) {
    const std::string progress = screen == &display_.err() ? progress_ : "";
    const auto prompt = DrawLiveRows(unfinished_, progress, display_.options(), now, *screen);
    if (prompt) prompt_ = prompt;
    screen->Flush();
  }
  const bool recent = silence < kFramePeriod + absl::Seconds(1);
  return !display_.folder().empty() || (recent && !unfinished_.empty());
}

}  // namespace muster
