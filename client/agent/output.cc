#include "client/agent/output.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/limits.h"

namespace muster {
namespace {

// The size of a busy pipe, and the most in one chunk.
constexpr int kBusyPipeBytes = 256 * kKiB;
// Half of a pipe as the kernel makes it.
constexpr int kFloodBytes = 32 * kKiB;
constexpr double kRestS = 0.001;
// About ten times what a round spends on a task.
constexpr double kFollowForATaskS = 10e-6;
// Too short for a task to fill a busy pipe.
constexpr double kFollowStepS = 200e-6;
// More than a tail holds, since redrawn lines fall away.
constexpr size_t kRawTailBytes = 4 * kMaxTailBytes;

std::string AsLeftOnScreen(absl::string_view bytes) {
  std::string text;
  size_t line_start = 0;
  bool returned = false;
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (absl::StartsWith(bytes.substr(i), "\x1b[")) {
      i += 2;
      while (i < bytes.size() && bytes[i] >= ' ' && bytes[i] < '@') ++i;
    } else if (bytes[i] == '\r') {
      returned = true;
    } else {
      if (std::exchange(returned, false) && bytes[i] != '\n') text.resize(line_start);
      text += bytes[i];
      if (bytes[i] == '\n') line_start = text.size();
    }
  }
  return text;
}

}  // namespace

void OutputSink::FollowFloods() {
  const double until = MonotonicSeconds() + std::exchange(watched_, 0) * kFollowForATaskS;
  while (!floods_.empty() && MonotonicSeconds() + kFollowStepS < until) {
    absl::SleepFor(absl::Seconds(kFollowStepS));
    std::erase_if(floods_, [this](const auto& read) { return HasRoom() && !read(); });
  }
  floods_.clear();
}

bool OutputSink::WantsMore(Poller& poller) {
  FollowFloods();
  const double now = MonotonicSeconds();
  if (const int64_t largest = std::exchange(largest_, -1); largest >= 0) {
    rest_until_ = largest < kFloodBytes ? now + kRestS : 0;
  }
  if (now >= rest_until_) return HasRoom();
  poller.WakeAt(rest_until_);
  return false;
}

void OutputSink::Push(v1::LogChunk chunk) {
  largest_ = std::max(largest_, std::ssize(chunk.data()));
  if (echo_ != nullptr) echo_->Push(chunk);
  uploader_.Push(std::move(chunk));
}

void TaskOutput::SetPipes(std::array<Fd, 2> pipes) {
  sources_ = {Source{.pipe = std::move(pipes[0])}, Source{.pipe = std::move(pipes[1])}};
}

void TaskOutput::Begin(OutputSink& sink, int attempt, const v1::TaskId& task) {
  sink_ = &sink;
  ended_ = false;
  attempt_ = attempt;
  task_ = task;
  tail_.clear();
  for (Source& source : sources_) source.offset = 0;
}

void TaskOutput::Watch(Poller& poller) {
  for (const auto stream : {v1::LogChunk::STDOUT, v1::LogChunk::STDERR}) {
    poller.Watch(sources_[stream].pipe.get(), POLLIN, [this, stream] {
      if (Read(stream)) sink_->NoteFlood([this, stream] { return !ended_ && Read(stream); });
    });
  }
  sink_->NoteWatched();
}

void TaskOutput::Drain() {
  Read(v1::LogChunk::STDOUT);
  Read(v1::LogChunk::STDERR);
}

bool TaskOutput::Read(v1::LogChunk::Stream stream) {
  Source& source = sources_[stream];
  int waiting = 0;
  ioctl(source.pipe.get(), FIONREAD, &waiting);
  const bool flood = waiting >= kFloodBytes;
  if (flood && !std::exchange(source.grown, true) && sink_->MayGrowPipe()) {
    fcntl(source.pipe.get(), F_SETPIPE_SZ, kBusyPipeBytes);
  }
  while (waiting > 0) {
    std::string data(std::min(waiting, kBusyPipeBytes), '\0');
    const ssize_t count = read(source.pipe.get(), data.data(), data.size());
    if (count <= 0) return false;
    data.resize(count);
    waiting -= static_cast<int>(count);
    if (stream == v1::LogChunk::STDERR) {
      tail_.append(data, data.size() - std::min(data.size(), kRawTailBytes));
      if (tail_.size() > 2 * kRawTailBytes) tail_.erase(0, tail_.size() - kRawTailBytes);
    }
    Emit(stream, std::move(data));
  }
  return flood;
}

void TaskOutput::Remark(absl::string_view text) {
  Emit(v1::LogChunk::STDERR, absl::StrCat("muster: ", text, "\n"));
}

int TaskOutput::End() {
  ended_ = true;
  int ended = 0;
  for (const auto stream : {v1::LogChunk::STDOUT, v1::LogChunk::STDERR}) {
    if (sources_[stream].offset == 0) continue;
    Emit(stream, "", /*end=*/true);
    ++ended;
  }
  return ended;
}

void TaskOutput::Emit(v1::LogChunk::Stream stream, std::string data, bool end) {
  v1::LogChunk chunk;
  chunk.set_attempt(attempt_);
  *chunk.mutable_task() = task_;
  chunk.set_stream(stream);
  chunk.set_offset(sources_[stream].offset);
  chunk.set_time(ToSeconds(absl::Now()));
  chunk.set_end(end);
  sources_[stream].offset += std::ssize(data);
  chunk.set_data(std::move(data));
  sink_->Push(std::move(chunk));
}

std::string TaskOutput::TakeTail() { return ReadableTail(std::exchange(tail_, "")); }

std::string ReadableTail(absl::string_view bytes) {
  std::string text = Printable(AsLeftOnScreen(bytes));
  if (text.size() <= kMaxTailBytes) return text;
  size_t start = text.size() - kMaxTailBytes;
  if (const size_t newline = text.find('\n', start - 1); newline < start + kMaxTailBytes / 2) {
    start = newline + 1;
  }
  while ((text[start] & 0xc0) == 0x80) ++start;  // Not within a character.
  return text.substr(start);
}

}  // namespace muster
