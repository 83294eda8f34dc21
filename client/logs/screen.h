// One output descriptor: a buffer of finished lines and, on a terminal, some live
// rows below them.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace muster {

// Not thread-safe.
class Screen {
 public:
  explicit Screen(int fd);

  // A terminal that understands cursor movement.
  bool terminal() const { return terminal_; }
  // It can show live rows, as of the last CheckForeground(). A background job
  // must not draw over the shell's prompt, so it writes as if to a file.
  bool live() const { return live_; }
  void CheckForeground();
  bool colour() const { return colour_; }
  // The first failure. Nothing is written after it.
  const absl::Status& status() const { return status_; }

  // Makes the next Append() begin a line: removes the live rows, and ends a line
  // that was left open.
  void BeginLine() {
    if (!rows_.empty() || open_for_ != nullptr) Clear();
  }
  void Append(absl::string_view bytes) {
    if (held_ + bytes.size() >= kBufferBytes) return AppendLarge(bytes);
    std::copy(bytes.begin(), bytes.end(), &buffer_[held_]);
    held_ += bytes.size();
  }
  void EndLine() {
    buffer_[held_++] = '\n';
    open_for_ = nullptr;
    if (held_ >= kFlushBytes) Flush();
  }
  // The line is left unfinished, and `owner` may go on with it while it is open.
  void LeaveOpen(const void* owner) { open_for_ = owner; }
  bool IsOpenFor(const void* owner) const { return open_for_ == owner; }

  // Replaces the live rows, and leaves the cursor after the last. A row that is
  // too long is cut off.
  void Draw(std::vector<std::string> rows);
  // The terminal has echoed a newline, so the rows now belong to its history.
  void Abandon() { rows_.clear(); }

  struct Size {
    size_t rows = 24;
    size_t columns = 80;
  };
  Size size() const;

  void Flush();

 private:
  // Writes end at the end of a line, unless that is very long.
  static constexpr size_t kFlushBytes = size_t{128} << 10;
  static constexpr size_t kBufferBytes = 2 * kFlushBytes;

  void Clear();
  void AppendLarge(absl::string_view bytes);
  void Send(absl::string_view bytes);

  const int fd_;
  const bool terminal_;
  const bool colour_;
  bool live_ = false;
  absl::Status status_;
  // Not a string, whose appends take a third of the time that a line costs.
  const std::unique_ptr<char[]> buffer_{new char[kBufferBytes]};
  size_t held_ = 0;
  const void* open_for_ = nullptr;
  std::vector<std::string> rows_;
};

}  // namespace muster
