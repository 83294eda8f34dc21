#include "client/logs/line_splitter.h"

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"

namespace muster {
namespace {

constexpr absl::string_view kCursorUp = "\x1b[A";

}  // namespace

void LineSplitter::Feed(absl::string_view bytes, Handler on_line, Handler on_frame) {
  const bool has_return = bytes.find('\r') != absl::string_view::npos;
  for (size_t end = 0; (end = bytes.find('\n')) != absl::string_view::npos;) {
    // Nearly every line takes the first way, which copies nothing.
    if (!has_return && text_.empty() && !is_bar()) {
      on_line({bytes.data(), end});
    } else {
      Add({bytes.data(), end}, on_frame);
      EndLine(on_line);
    }
    bytes.remove_prefix(end + 1);
  }
  Add(bytes, on_frame);
}

void LineSplitter::Add(absl::string_view piece, Handler on_frame) {
  while (!piece.empty()) {
    const absl::string_view run = piece.substr(0, piece.find('\r'));
    if (run.empty()) {
      after_return_ = true;
      piece.remove_prefix(1);
      continue;
    }
    if (after_return_) {
      if (const std::string frame = Frame(); !frame.empty()) on_frame(frame);
      Reset();
      bar_ = true;
    }
    text_.append(run.data(), run.size());
    piece.remove_prefix(run.size());
  }
}

void LineSplitter::EndLine(Handler on_line) {
  // tqdm draws an inner bar by going down a row and up again. Up and then down
  // is no new line.
  if (bar_ && absl::EndsWith(text_, kCursorUp)) {
    text_.resize(text_.size() - kCursorUp.size());
    after_return_ = true;
    return;
  }
  if (bar_) text_ = Frame();
  on_line(text_);
  Reset();
}

std::string LineSplitter::Frame() const {
  std::string frame =
      absl::StrReplaceAll(text_, {{kCursorUp, ""}, {"\x1b[2K", ""}, {"\x1b[K", ""}, {"\b", ""}});
  // Bars pad themselves with spaces, to cover a longer frame.
  frame.erase(frame.find_last_not_of(' ') + 1);
  return frame;
}

void LineSplitter::Reset() {
  constexpr size_t kKeptCapacity = 1024;
  text_.clear();
  if (text_.capacity() > kKeptCapacity) text_.shrink_to_fit();
  bar_ = after_return_ = false;
}

}  // namespace muster
