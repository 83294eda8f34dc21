#pragma once

#include <functional>

#include "absl/time/time.h"
#include "base/event_loop.h"
#include "base/file_wait.h"
#include "service/rpc/server.h"

namespace muster {

// Looks at a running server's state directory once a second. It has the server make again what a
// cleaner has deleted, and notices when the mount hangs. It never blocks the loop, from whose
// thread it is used.
class StateWatch {
 public:
  // Gets for how long the directory has been silent, at each look from kHungAfter on. It gets zero
  // once when the directory answers again.
  using OnHang = std::function<void(absl::Duration silence)>;

  // The server must have started. It, the loop and this object must live until ShutDownServer() has
  // returned true, and otherwise until the process exits.
  StateWatch(EventLoop& loop, Server& server, OnHang on_hang);

  // Runs the loop while another thread calls Server::Shutdown(), and returns whether that is done.
  // It gives up when the directory has been silent for `timeout`.
  bool ShutDownServer(absl::Duration timeout);

 private:
  void Look();

  EventLoop& loop_;
  Server& server_;
  const OnHang on_hang_;
  FileSystemProbe probe_;
  absl::Duration silence_;
  EventLoop::Subscription timer_;
  bool shut_down_ = false;
  AbandonableQueue files_;
};

}  // namespace muster
