// Pipes and sockets on an event loop. The process must ignore SIGPIPE.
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
  // `on_bytes` gets nothing, once, at the end or after an error. It may destroy
  // the source, except within Drain().
  ByteSource(EventLoop& loop, Fd fd, std::function<void(absl::string_view bytes)> on_bytes);

  // Passes on what has arrived by now.
  void Drain();

 private:
  void ReadOnce();

  Fd fd_;
  std::function<void(absl::string_view)> on_bytes_;
  EventLoop::Subscription readable_;
};

// Writes to a descriptor without ever blocking. After an error it drops all.
class ByteSink {
 public:
  // `on_progress` is called when the reader has made room again, and must not use the sink.
  ByteSink(
      EventLoop& loop, Fd fd, std::function<void()> on_progress = [] {});

  void Send(std::string bytes);
  // For bytes that many sinks send.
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
