#pragma once

#include <deque>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/event_loop.h"
#include "base/file.h"
#include "base/mutex.h"
#include "base/work_queue.h"
#include "deploy/launch/launch.pb.h"
#include "deploy/launch/transport/frames.h"

namespace muster {

// An agent's end of the pipes to its launcher. Its calls block, and only Send() is thread-safe.
class LauncherLink {
 public:
  // The descriptors stay the caller's. `in` is -1 for a link that only sends.
  LauncherLink(int in, int out) : in_(in), out_(out) {}
  // Ends the tunnel, and joins its thread.
  ~LauncherLink();

  // The message is dropped if the launcher has gone, which an agent outlives.
  void Send(const AgentMessage& message);
  // Returns the next message, or nothing once the launcher has gone.
  std::optional<LauncherMessage> Receive();

  // Starts a thread that carries connections to the launcher's server until the launcher has gone,
  // and returns the address at which it accepts them. Receive() must not be called afterwards.
  absl::StatusOr<std::string> StartTunnel();

 private:
  void RunTunnel();

  const int in_;
  // The lock keeps the frames of two threads apart.
  Mutex mutex_;
  const int out_ ABSL_GUARDED_BY(mutex_);
  FrameDecoder frames_;
  // The payloads that have been read, and that Receive() has yet to return.
  std::deque<std::string> received_;

  // Once the tunnel has started, these belong to its thread, as `frames_` does.
  Fd tunnel_listener_;
  std::optional<EventLoop> tunnel_loop_;
  bool tunnel_over_ = false;
  WorkQueue tunnel_thread_;
};

}  // namespace muster
