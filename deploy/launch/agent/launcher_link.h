#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/event_loop.h"
#include "base/file.h"
#include "base/mutex.h"
#include "base/work_queue.h"
#include "client/agent/agent.h"
#include "deploy/launch/launch.pb.h"
#include "deploy/launch/transport/frames.h"

namespace muster {

// An agent's end of the pipes to its launcher. Its calls block, and only Send() and
// SetStopHandler() are thread-safe.
class LauncherLink {
 public:
  // The descriptors stay the caller's. They may be the same socket.
  LauncherLink(int in, int out) : in_(in), out_(out) {}
  // Ends what Serve() began, and joins its thread.
  ~LauncherLink();

  // The message is dropped if the launcher has gone, which an agent outlives.
  void Send(const AgentMessage& message);
  // Returns the next message, or nothing once the launcher has gone.
  std::optional<LauncherMessage> Receive();

  // Returns the address at which Serve() will accept connections for the launcher's server.
  absl::StatusOr<std::string> OpenTunnel();
  // Listens for the launcher's PeerCheck, and tells it so. `endpoint` has its two hosts.
  absl::Status JoinPeerCheck(PeerEndpoint endpoint);
  // Starts a thread that carries the tunnel, answers the check and takes requests to stop, until
  // the launcher has gone. Only Send() and SetStopHandler() may be called afterwards.
  // `on_code` gets the messages about the code on that thread, and a `cancel` at the end.
  void Serve(std::function<void(CodeMessage)> on_code);
  // The handler is called on that thread, or now for a request that has come already.
  void SetStopHandler(AgentOptions::StopHandler handler);

 private:
  void RunLoop();
  void OnStop(const v1::StopJobRequest& request);

  const int in_;
  // The lock keeps the frames of two threads apart.
  Mutex mutex_;
  const int out_ ABSL_GUARDED_BY(mutex_);
  FrameDecoder frames_;
  // The payloads that have been read, and that Receive() has yet to return.
  std::deque<std::string> received_;

  Mutex stop_mutex_;
  AgentOptions::StopHandler stop_handler_ ABSL_GUARDED_BY(stop_mutex_);
  std::optional<v1::StopJobRequest> last_stop_ ABSL_GUARDED_BY(stop_mutex_);

  // After Serve(), these belong to its thread, as `frames_` does.
  Fd tunnel_listener_;
  Fd peer_listener_;
  std::function<void(CodeMessage)> on_code_;
  std::optional<EventLoop> loop_;
  bool over_ = false;
  WorkQueue thread_;
};

}  // namespace muster
