#include "client/agent/output/task_output.h"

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

// A busy pipe is enlarged to this size, which is also the most in one chunk.
constexpr int kBusyPipeBytes = 256 * kKiB;
constexpr int kMostGrownPipes = 64;
// A pipe that holds this much is flooded. It is half of a pipe as the kernel makes it.
constexpr int kFloodBytes = 32 * kKiB;
// After a smaller read a pipe rests this long, so that lines printed one by one travel together. So
// it does while the sink is full.
constexpr absl::Duration kPipeRest = absl::Milliseconds(1);
// More is kept than a tail holds, since redrawn lines fall away.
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
      if (returned && bytes[i] != '\n') text.resize(line_start);
      returned = false;
      text += bytes[i];
      if (bytes[i] == '\n') line_start = text.size();
    }
  }
  return text;
}

}  // namespace

void OutputSink::Push(v1::LogChunk chunk) {
  console_.Echo(chunk);
  uploader_.Push(std::move(chunk));
}

void OutputSink::GrowPipe(int pipe) {
  if (grown_pipes_ >= kMostGrownPipes || fcntl(pipe, F_GETPIPE_SZ) >= kBusyPipeBytes) return;
  ++grown_pipes_;
  fcntl(pipe, F_SETPIPE_SZ, kBusyPipeBytes);  // A pipe that stays small is only slower.
}

void TaskOutput::Begin(const std::array<Fd, 2>& pipes, int attempt, const v1::TaskId& task) {
  attempt_ = attempt;
  task_ = task;
  tail_.clear();
  for (const Stream stream : {v1::LogChunk::STDOUT, v1::LogChunk::STDERR}) {
    sources_[stream] = {.pipe = pipes[stream].get()};
    Watch(stream);
  }
}

void TaskOutput::Watch(Stream stream) {
  Source& source = sources_[stream];
  if (source.watched) return;
  source.watched = true;
  source.next_read = loop_.OnReadable(source.pipe, [this, stream] { ReadAndReschedule(stream); });
}

void TaskOutput::StopWatching() {
  for (Source& source : sources_) source.next_read = {};
}

void TaskOutput::ReadAndReschedule(Stream stream) {
  if (!sink_.full()) {
    const int bytes = Read(stream);
    if (bytes == 0 || bytes >= kFloodBytes) {
      Watch(stream);
      return;
    }
  }
  sources_[stream].watched = false;
  sources_[stream].next_read =
      loop_.After(kPipeRest, [this, stream] { ReadAndReschedule(stream); });
}

int TaskOutput::Read(Stream stream) {
  Source& source = sources_[stream];
  int waiting = 0;
  ioctl(source.pipe, FIONREAD, &waiting);
  if (waiting >= kFloodBytes && !source.has_flooded) {
    source.has_flooded = true;
    sink_.GrowPipe(source.pipe);
  }
  for (int left = waiting; left > 0;) {
    std::string data(std::min(left, kBusyPipeBytes), '\0');
    const ssize_t count = read(source.pipe, data.data(), data.size());
    if (count <= 0) break;
    data.resize(count);
    left -= static_cast<int>(count);
    if (stream == v1::LogChunk::STDERR) {
      tail_.append(data, data.size() - std::min(data.size(), kRawTailBytes));
      if (tail_.size() > 2 * kRawTailBytes) tail_.erase(0, tail_.size() - kRawTailBytes);
    }
    Emit(stream, std::move(data));
  }
  return waiting;
}

void TaskOutput::Remark(absl::string_view text) {
  Emit(v1::LogChunk::STDERR, absl::StrCat("muster: ", text, "\n"));
}

int TaskOutput::End() {
  int ended = 0;
  for (const auto stream : {v1::LogChunk::STDOUT, v1::LogChunk::STDERR}) {
    Read(stream);
    if (sources_[stream].offset == 0) continue;
    Emit(stream, "", /*end=*/true);
    ++ended;
  }
  return ended;
}

void TaskOutput::Emit(Stream stream, std::string data, bool end) {
  if (sources_[stream].offset == 0) on_first_bytes_();
  v1::LogChunk chunk;
  chunk.set_attempt(attempt_);
  *chunk.mutable_task() = task_;
  chunk.set_stream(stream);
  chunk.set_offset(sources_[stream].offset);
  chunk.set_time(ToSeconds(absl::Now()));
  chunk.set_end(end);
  sources_[stream].offset += std::ssize(data);
  chunk.set_data(std::move(data));
  sink_.Push(std::move(chunk));
}

std::string TaskOutput::TakeTail() {
  Read(v1::LogChunk::STDOUT);
  Read(v1::LogChunk::STDERR);
  return ReadableTail(std::exchange(tail_, ""));
}

std::string ReadableTail(absl::string_view bytes) {
  std::string text = Printable(AsLeftOnScreen(bytes));
  if (text.size() <= kMaxTailBytes) return text;
  size_t start = text.size() - kMaxTailBytes;
  if (const size_t newline = text.find('\n', start - 1); newline < start + kMaxTailBytes / 2) {
    start = newline + 1;
  }
  while (!StartsCharacter(text[start])) ++start;
  return text.substr(start);
}

}  // namespace muster
