#include "client/agent/output/task_output.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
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
  recent_ = {};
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
    recent_.Add(stream, data, absl::Now());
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
  printed_ = true;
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

const RecentOutput& TaskOutput::ReadRecent() {
  Read(v1::LogChunk::STDOUT);
  Read(v1::LogChunk::STDERR);
  return recent_;
}

RecentOutput TaskOutput::TakeRecent() {
  ReadRecent();
  return std::exchange(recent_, {});
}

}  // namespace muster
