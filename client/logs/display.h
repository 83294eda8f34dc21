#pragma once

#include <optional>
#include <string>

#include "client/logs/line_folder.h"
#include "client/logs/render_options.h"
#include "client/logs/screen.h"

namespace muster {

// What all the streams of a job are printed on: stdout, stderr, and the lines that --fold holds
// back from them. Not thread-safe.
class Display {
 public:
  explicit Display(const RenderOptions& options);

  const RenderOptions& options() const { return options_; }
  Screen& out() { return out_; }
  // This is out() if both descriptors are one file, whose lines must then keep their order.
  Screen& err() { return separate_err_ ? *separate_err_ : out_; }
  Screen& ScreenFor(v1::LogChunk::Stream stream);
  LineFolder& folder() { return folder_; }

  // Writes the folded lines that were added up to `before`.
  void ReleaseFolded(absl::Time before = absl::InfiniteFuture());
  // Writes whole lines of Muster's own to stderr, at once.
  void Print(absl::string_view lines);
  // Writes a JSON object made of a JsonLabel() and a line's text.
  void PrintJson(absl::string_view label, absl::string_view text, bool partial);

 private:
  const RenderOptions options_;
  Screen out_;
  std::optional<Screen> separate_err_;
  LineFolder folder_;
  // PrintJson() reuses this buffer.
  std::string json_;
};

}  // namespace muster
