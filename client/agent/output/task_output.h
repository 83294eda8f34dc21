// Reads tasks' pipes into chunks.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>

#include "absl/strings/string_view.h"
#include "base/event_loop.h"
#include "client/agent/output/console.h"
#include "client/agent/output/recent_output.h"
#include "client/agent/output/uploader.h"

namespace muster {

// Takes the output of all of an agent's tasks to the server and to the console.
class OutputSink {
 public:
  OutputSink(Uploader& uploader, Console& console) : uploader_(uploader), console_(console) {}

  bool full() const { return uploader_.full() || console_.full(); }
  void Push(v1::LogChunk chunk);
  // Enlarges a busy pipe. It does so only for a few, since all of a user's pipes share an
  // allowance.
  void GrowPipe(int pipe);

 private:
  Uploader& uploader_;
  Console& console_;
  int grown_pipes_ = 0;
};

// Reads one slot's stdout and stderr, for one task after another. It runs on the loop's thread.
class TaskOutput {
 public:
  // `on_first_bytes` is called when one of a task's two streams first has any.
  TaskOutput(EventLoop& loop, OutputSink& sink, std::function<void()> on_first_bytes)
      : loop_(loop), sink_(sink), on_first_bytes_(std::move(on_first_bytes)) {}

  // Starts to watch the pipes, which must stay open until End().
  void Begin(const std::array<Fd, 2>& pipes, int attempt, const v1::TaskId& task);
  // Puts a line of Muster's own on the task's stderr.
  void Remark(absl::string_view text);
  // These read what is in the pipes now, and return the end of the output since the last
  // TakeRecent().
  const RecentOutput& ReadRecent();
  RecentOutput TakeRecent();
  void StopWatching();
  // Reads what is left, ends the streams that had any bytes, and returns how many they are.
  int End();
  // Returns whether there has been output since the last call.
  bool TakePrinted() { return std::exchange(printed_, false); }

 private:
  using Stream = v1::LogChunk::Stream;
  struct Source {
    int pipe = -1;
    int64_t offset = 0;
    bool has_flooded = false;
    // While `watched`, this waits for the pipe. Otherwise it is the timer that ends a rest.
    EventLoop::Subscription next_read;
    bool watched = false;
  };

  void ReadAndReschedule(Stream stream);
  void Watch(Stream stream);
  // Returns the number of bytes that were waiting.
  int Read(Stream stream);
  void Emit(Stream stream, std::string data, bool end = false);

  EventLoop& loop_;
  OutputSink& sink_;
  const std::function<void()> on_first_bytes_;
  std::array<Source, 2> sources_;
  int attempt_ = 0;
  v1::TaskId task_;
  RecentOutput recent_;
  bool printed_ = false;
};

}  // namespace muster
