// Reading and writing pipes and sockets on an event loop. Use both classes from the loop's thread.
// The process must ignore SIGPIPE.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "absl/strings/string_view.h"
#include "base/event_loop.h"
#include "base/file.h"

namespace muster {

// Passes on what arrives on a descriptor. It leaves the descriptor's mode alone,
// since another process may share it.
class ByteSource {
 public:
  // At the end or after an error, `on_bytes` is called once with no bytes. It may destroy the
  // source, except within Drain().
  ByteSource(EventLoop& loop, Fd fd, std::function<void(absl::string_view bytes)> on_bytes);

  // Passes on what has arrived by now.
  void Drain();

 private:
  void ReadOnce();

  Fd fd_;
  std::function<void(absl::string_view)> on_bytes_;
  EventLoop::Subscription readable_;
};

// Writes to a descriptor without ever blocking. After an error it drops what it is given: the
// owner learns that the other end has gone from its ByteSource, or from the exit of a process.
// It queues what the reader has yet to take without a limit, so the owner must bound what it sends.
class ByteSink {
 public:
  // `on_progress` is called when the reader has made room again, and must not use the sink.
  ByteSink(
      EventLoop& loop, Fd fd, std::function<void()> on_progress = [] {});

  void Send(std::string bytes);
  // Sends bytes that many sinks share, without a copy.
  void Send(std::shared_ptr<const std::string> bytes);
  // Calls back when nothing is left to write. The callback may destroy the sink.
  void WhenEmpty(std::function<void()> callback);

 private:
  void Flush();

  EventLoop& loop_;
  Fd fd_;
  std::function<void()> on_progress_;
  std::deque<std::shared_ptr<const std::string>> queue_;
  // How much of the queue's first entry is written.
  size_t written_ = 0;
  std::function<void()> when_empty_;
  EventLoop::Subscription writable_;
};

}  // namespace muster
