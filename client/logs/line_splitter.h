// Turns one stream's bytes into lines and the frames of progress bars. How the
// bytes were cut into chunks makes no difference.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"

namespace muster {

// A line ends at "\n", and any "\r" before that belongs to the ending. Text that
// follows "\r" replaces the line so far, which is then a frame of a bar.
class LineSplitter {
 public:
  using Handler = absl::FunctionRef<void(absl::string_view text)>;

  void Feed(absl::string_view bytes, Handler on_line, Handler on_frame);

  // Returns the unfinished line, as it came.
  const std::string& text() const { return text_; }
  // Whether that line has been, or is about to be, drawn over.
  bool is_bar() const { return bar_ || after_return_; }
  // Returns a bar's text without its own cursor movements, which is empty if it is blank.
  std::string Frame() const;
  // Forgets the unfinished line.
  void Reset();

 private:
  void Add(absl::string_view piece, Handler on_frame);
  void EndLine(Handler on_line);

  std::string text_;
  bool bar_ = false;
  // Whether a "\r" has come since the last byte of `text_`.
  bool after_return_ = false;
};

}  // namespace muster
