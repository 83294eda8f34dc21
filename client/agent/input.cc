#include "client/agent/input.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>
#include <utility>

#include "absl/time/clock.h"
#include "base/signal_reader.h"

namespace muster {
namespace {

// A task has no controlling terminal, so it would take the shell's input even from
// the background. Here such a read fails with EIO, since SIGTTIN is blocked.
void RelayTerminal(Fd pipe) {
  BlockSignals({SIGTTIN});
  std::array<char, 4096> buffer;
  while (const ssize_t count = read(STDIN_FILENO, buffer.data(), buffer.size())) {
    if (count > 0) {
      if (!WriteAll(pipe.get(), absl::string_view(buffer.data(), count)).ok()) return;
    } else if (errno == EIO || errno == EAGAIN || errno == EINTR) {
      absl::SleepFor(absl::Milliseconds(200));
    } else {
      return;
    }
  }
}

}  // namespace

int InputFeed::TaskEnd() {
  if (pipe_.read.valid()) return pipe_.read.get();
  if (own_stdin_ && isatty(STDIN_FILENO) == 0) return STDIN_FILENO;
  absl::StatusOr<Pipe> pipe = MakePipe();
  if (!pipe.ok()) return -1;
  pipe_ = *std::move(pipe);
  fcntl(pipe_.write.get(), F_SETFL, O_NONBLOCK);
  if (own_stdin_) std::thread(RelayTerminal, std::move(pipe_.write)).detach();
  return pipe_.read.get();
}

void InputFeed::Add(const v1::Input& input) {
  if (own_stdin_ || TaskEnd() < 0 || !pipe_.write.valid()) return;
  // The task was on another host until now.
  if (input.offset() > offset_ + std::ssize(waiting_))
    offset_ = input.offset() - std::ssize(waiting_);
  const int64_t known = offset_ + std::ssize(waiting_) - input.offset();
  if (known > std::ssize(input.data())) return;
  waiting_.append(input.data(), known);
  end_waits_ |= input.end();
  Write();
}

void InputFeed::Watch(Poller& poller) {
  if (!waiting_.empty()) poller.Watch(pipe_.write.get(), POLLOUT, [this] { Write(); });
}

void InputFeed::Write() {
  if (const ssize_t count = write(pipe_.write.get(), waiting_.data(), waiting_.size()); count > 0) {
    waiting_.erase(0, count);
    offset_ += count;
  }
  if (waiting_.empty() && std::exchange(end_waits_, false)) {
    pipe_.write.Reset();
    ++offset_;
  }
}

}  // namespace muster
