// The Renderer's logic, with no lock, thread or clock of its own.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/time/time.h"
#include "client/logs/line_folder.h"
#include "client/logs/line_splitter.h"
#include "client/logs/renderer.h"
#include "client/logs/screen.h"
#include "proto/log_request.h"

namespace muster {

// Nothing reaches the descriptors for certain until Refresh().
class Printer {
 public:
  explicit Printer(const RenderOptions& options);

  void Write(const v1::LogChunk& chunk, absl::Time now);
  void Print(absl::string_view lines);
  void SetProgress(std::string line) { progress_ = std::move(line); }
  void NoteTypedLine();
  // Ends every unfinished line.
  void EndLines();
  // Shows what is due, and flushes. Returns whether the mere passing of time may
  // bring more.
  bool Refresh(absl::Time now);

  const Screen& out() const { return out_; }
  bool err_is_live() const { return own_err_ ? own_err_->live() : out_.live(); }

 private:
  // One stream that has not ended.
  struct Source {
    // Its `time` is that of the last bytes, and `offset` the one after them.
    v1::LogChunk label;
    Screen* screen = nullptr;
    // What goes before each line.
    std::string prefix;
    LineSplitter splitter;
    // When the unfinished line began, and when it last grew.
    absl::Time begun_at;
    absl::Time fed_at;
    // How much of it is on the screen's open line.
    size_t shown = 0;
    // Its beginning was too long to hold, and has been written.
    bool spilled = false;
    // Where bars are thinned: the last frame written, and the earliest time, on
    // the label's clock, for the next.
    std::string last_frame;
    double next_frame_time = -std::numeric_limits<double>::infinity();
    // Gaps that follow each other closely are reported together, as frames are.
    int64_t unreported_gap = 0;
    double next_gap_time = -std::numeric_limits<double>::infinity();
  };

  Screen& err() { return own_err_ ? *own_err_ : out_; }
  Screen& ScreenFor(v1::LogChunk::Stream stream);
  bool HasLiveRows(const Source& source) const;
  Source& Begin(const StreamKey& key, const v1::LogChunk& chunk);
  void SetPrefix(Source& source) const;
  void MarkGap(Source& source, int64_t bytes, double time);
  void ReportGap(Source& source);
  void Feed(Source& source, absl::string_view bytes);

  void ShowLine(Source& source, absl::string_view text);
  void ShowFrame(Source& source, absl::string_view text, double time);
  // Writes the unfinished line, or what is new of it, and leaves it open.
  void ShowUnfinished(Source& source);
  void ShowJson(Source& source, absl::string_view text, bool partial);
  void EndLine(Source& source);
  void Forget(Source& source);
  void ReleaseFolded(absl::Time before);

  // In printer_live.cc: what is shown of lines that are not finished.
  void DrawLiveRows(Screen& screen);
  void ShowWaitingLines();
  void ShowOneOf(const std::vector<Source*>& waiting);

  const RenderOptions options_;
  Screen out_;
  // Unset if both descriptors are one file, whose lines must then keep their order.
  std::optional<Screen> own_err_;
  absl::Time now_ = absl::InfinitePast();
  absl::Time written_at_ = absl::InfinitePast();
  int attempt_ = 0;

  absl::node_hash_map<StreamKey, Source> sources_;
  std::map<StreamKey, Source*> unfinished_;
  size_t unfinished_bytes_ = 0;
  LineFolder folder_;
  std::string progress_;
  // The stream whose prompt has the cursor.
  std::optional<StreamKey> prompt_;
  std::string json_;
};

}  // namespace muster
