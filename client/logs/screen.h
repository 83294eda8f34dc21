// One output descriptor: a buffer of finished lines and, on a terminal, some live
// rows below them.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/report/style.h"

namespace muster {

// Not thread-safe.
class Screen {
 public:
  explicit Screen(int fd);

  // Whether it is a terminal that understands cursor movement.
  bool terminal() const { return terminal_; }
  // Whether it can show live rows, as of the last CheckForeground(). A background job
  // must not draw over the shell's prompt, so it writes as if to a file.
  bool live() const { return live_; }
  void CheckForeground();
  bool colour() const { return colour_; }
  // Returns the first failure to write. Nothing is written after it.
  const absl::Status& status() const { return status_; }

  // Removes the live rows, ends a line that was left open, and begins a new one with `bytes`.
  void BeginLine(absl::string_view bytes) {
    if (!rows_.empty() || open_for_ != nullptr) Clear();
    Append(bytes);
  }
  void Append(absl::string_view bytes) {
    if (held_ + bytes.size() < kBufferBytes) {
      std::copy(bytes.begin(), bytes.end(), &buffer_[held_]);
      held_ += bytes.size();
    } else {
      Flush();
      Send(bytes);
    }
  }
  // Appends `bytes` and a newline.
  void EndLine(absl::string_view bytes) {
    Append(bytes);
    buffer_[held_++] = '\n';
    open_for_ = nullptr;
    if (held_ >= kFlushBytes) Flush();
  }
  // Leaves the line unfinished. `owner` may go on with it while it is open.
  void LeaveOpen(const void* owner) { open_for_ = owner; }
  bool IsOpenFor(const void* owner) const { return open_for_ == owner; }

  // Replaces the live rows, and leaves the cursor after the last. A row that is
  // too long is cut off.
  void DrawRows(std::vector<std::string> rows);
  // Call this when the terminal has echoed a newline, after which the rows cannot be erased.
  void AbandonRows() { rows_.clear(); }

  // Returns the terminal's size as it is now.
  Style size() const { return Style::Of(fd_); }

  void Flush();

 private:
  // Writes end at the end of a line, unless that is very long.
  static constexpr size_t kFlushBytes = size_t{128} << 10;
  static constexpr size_t kBufferBytes = 2 * kFlushBytes;

  void Clear();
  void Send(absl::string_view bytes);

  const int fd_;
  const bool terminal_;
  const bool colour_;
  bool live_ = false;
  absl::Status status_;
  // This is no std::string, whose appends would take a third of the time that a line costs.
  const std::unique_ptr<char[]> buffer_{new char[kBufferBytes]};
  size_t held_ = 0;
  const void* open_for_ = nullptr;
  std::vector<std::string> rows_;
};

}  // namespace muster
