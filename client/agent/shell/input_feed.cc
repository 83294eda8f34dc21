#include "client/agent/shell/input_feed.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

#include "base/diagnostics.h"

namespace muster {
namespace {

// A task has no controlling terminal, so it would take the shell's input even from the background.
// Here such a read fails with EIO, since a WorkQueue blocks SIGTTIN. This returns at the end of the
// input, or when `pipe` has no reader left.
void RelayTerminal(int pipe) {
  constexpr int kBackgroundPauseMs = 200;
  // With no events asked for, the pipe reports only the loss of its last reader.
  std::array<pollfd, 2> fds = {{{.fd = pipe}, {.fd = STDIN_FILENO, .events = POLLIN}}};
  std::array<char, 4096> buffer;
  while (poll(fds.data(), fds.size(), -1) >= 0 && fds[0].revents == 0) {
    const ssize_t count = read(STDIN_FILENO, buffer.data(), buffer.size());
    if (count < 0 && (errno == EIO || errno == EAGAIN)) {
      poll(fds.data(), 1, kBackgroundPauseMs);
    } else if (count <= 0 || !WriteAll(pipe, absl::string_view(buffer.data(), count)).ok()) {
      return;
    }
  }
}

}  // namespace

int InputFeed::TaskEnd() {
  if (pipe_.read.valid()) return pipe_.read.get();
  if (own_stdin_ && isatty(STDIN_FILENO) == 0) return STDIN_FILENO;
  absl::StatusOr<Pipe> pipe = MakePipe();
  LOG_IF_ERROR(pipe.status());
  if (!pipe.ok()) return -1;
  pipe_ = *std::move(pipe);
  fcntl(pipe_.write.get(), F_SETFL, O_NONBLOCK);
  if (own_stdin_) {
    terminal_relay_.Post([this] {
      RelayTerminal(pipe_.write.get());
      pipe_.write.Reset();
    });
  }
  return pipe_.read.get();
}

void InputFeed::Add(const v1::Input& input) {
  if (own_stdin_ || TaskEnd() < 0 || !pipe_.write.valid()) return;
  // A gap means that the task was on another host until now.
  offset_ = std::max(offset_, input.offset() - std::ssize(unwritten_));
  const int64_t known = offset_ + std::ssize(unwritten_) - input.offset();
  if (known > std::ssize(input.data())) return;
  unwritten_.append(input.data(), known);
  ends_after_unwritten_ |= input.end();
  Write();
}

void InputFeed::Write() {
  // The only possible failure is a full pipe, since this process holds the read end.
  const ssize_t count = write(pipe_.write.get(), unwritten_.data(), unwritten_.size());
  if (count > 0) {
    unwritten_.erase(0, count);
    offset_ += count;
  }
  writable_ = {};
  if (!unwritten_.empty()) {
    writable_ = loop_.OnWritable(pipe_.write.get(), [this] { Write(); });
  } else if (ends_after_unwritten_) {
    pipe_.write.Reset();
    ++offset_;
  }
  core_().InputPassedOn(offset_);
}

}  // namespace muster
