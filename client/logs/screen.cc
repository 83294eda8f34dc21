#include "client/logs/screen.h"

#include <unistd.h>

#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/file.h"
#include "base/getenv.h"
#include "base/status.h"

namespace muster {

Screen::Screen(int fd)
    : fd_(fd),
      terminal_(isatty(fd) != 0 && GetEnv("TERM") != "dumb"),
      colour_(Style::Of(fd).colour) {
  CheckForeground();
}

void Screen::CheckForeground() {
  if (!terminal_) return;
  const pid_t foreground = tcgetpgrp(fd_);
  live_ = foreground <= 0 || foreground == getpgrp();
  // The process was suspended, and the shell has written below the rows since.
  if (!live_) rows_.clear();
}

void Screen::Clear() {
  if (open_for_ != nullptr) EndLine("");
  if (rows_.empty()) return;
  if (rows_.size() > 1) {
    Append(absl::StrCat("\r\x1b[", rows_.size() - 1, "A\x1b[J"));
  } else {
    Append("\r\x1b[K");
  }
  rows_.clear();
}

void Screen::DrawRows(std::vector<std::string> rows) {
  if (rows == rows_ || open_for_ != nullptr) return;
  Clear();
  if (rows.empty()) return;
  // With wrapping off, each string takes exactly one row, whatever its characters' widths.
  Append(absl::StrCat("\x1b[?7l", absl::StrJoin(rows, "\n"), "\x1b[?7h"));
  rows_ = std::move(rows);
}

void Screen::Flush() { Send({buffer_.get(), std::exchange(held_, 0)}); }

void Screen::Send(absl::string_view bytes) {
  if (bytes.empty() || !status_.ok()) return;
  const absl::Status status = WriteAll(fd_, bytes);
  if (status.ok()) return;
  status_ = errno == EPIPE || errno == ECONNRESET ? absl::CancelledError("the output was closed")
                                                  : Annotate(status, "the output is incomplete");
}

}  // namespace muster
