// Reads tasks' pipes into chunks.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "base/file.h"
#include "client/agent/output/echo.h"
#include "client/agent/output/uploader.h"
#include "client/keeper/poller.h"

namespace muster {

// Where all of an agent's output goes, and the pace at which it is read.
class OutputSink {
 public:
  // `echo` may be null.
  OutputSink(Uploader& uploader, Echo* echo) : uploader_(uploader), echo_(echo) {}

  // Whether to read pipes in this round. After a trickle it rests for a moment, so
  // that lines printed one by one travel together.
  bool WantsMore(Poller& poller);
  // A round costs time for each task, so where they are many, the few pipes that
  // flood are read again and again before the next. `read` says whether one still does.
  void NoteWatched() { ++watched_; }
  void NoteFlood(std::function<bool()> read) { floods_.push_back(std::move(read)); }
  void Push(v1::LogChunk chunk);
  // Whether one more pipe may be enlarged. All of a user's pipes share an allowance.
  bool MayGrowPipe() { return grown_pipes_++ < 64; }

 private:
  bool HasRoom() const { return !uploader_.full() && (echo_ == nullptr || !echo_->full()); }
  void FollowFloods();

  Uploader& uploader_;
  Echo* const echo_;
  // The largest chunk since the last round, or -1.
  int64_t largest_ = -1;
  double rest_until_ = 0;
  int grown_pipes_ = 0;
  // In the last round.
  int watched_ = 0;
  std::vector<std::function<bool()>> floods_;
};

// One slot's stdout and stderr.
class TaskOutput {
 public:
  void SetPipes(std::array<Fd, 2> pipes);
  void Begin(OutputSink& sink, int attempt, const v1::TaskId& task);

  void Watch(Poller& poller);
  // Reads what is in the pipes now.
  void Drain();
  // Puts a line of Muster's own on the task's stderr.
  void Remark(absl::string_view text);
  // Ends the streams that had any bytes, and returns how many they are.
  int End();

  bool any() const { return sources_[0].offset + sources_[1].offset > 0; }
  // The end of stderr since the last call, as ReadableTail() gives it.
  std::string TakeTail();

 private:
  struct Source {
    Fd pipe;
    bool grown = false;
    int64_t offset = 0;
  };

  // Returns whether it found a flood.
  bool Read(v1::LogChunk::Stream stream);
  void Emit(v1::LogChunk::Stream stream, std::string data, bool end = false);

  std::array<Source, 2> sources_;
  OutputSink* sink_ = nullptr;
  bool ended_ = false;
  int attempt_ = 0;
  v1::TaskId task_;
  std::string tail_;
};

// The end of `bytes` as a terminal would have left it, without colours and redrawn
// progress bars: printable, at most 4 KiB, and from the start of a line if possible.
std::string ReadableTail(absl::string_view bytes);

}  // namespace muster
