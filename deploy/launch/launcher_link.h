#pragma once

#include <deque>
#include <mutex>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "deploy/launch/frames.h"

namespace muster {

// An agent's end of the pipes to its launcher. Its calls block.
class LauncherLink {
 public:
  // Does not own the descriptors. `in` may be -1.
  LauncherLink(int in, int out) : in_(in), out_(out) {}

  // Thread-safe. Does nothing if the launcher has gone.
  void Send(FrameKind kind, absl::string_view payload = "");
  // The payload of the next frame of that kind. CANCELLED: the launcher has gone.
  absl::StatusOr<std::string> Await(FrameKind kind);
  // Sends kHello, and awaits kOrders.
  absl::StatusOr<std::string> Greet();
  // How long that took.
  absl::Duration round_trip() const { return round_trip_; }

  // Starts a thread that carries connections to the launcher's server, until the
  // launcher has gone, and returns the address at which it takes them. The link must
  // then live for good, and Await() may no longer be used.
  absl::StatusOr<std::string> StartTunnel();

 private:
  void RunTunnel(int listener);

  const int in_;
  const int out_;
  absl::Duration round_trip_;
  std::mutex sending_;
  FrameDecoder frames_;
  std::deque<std::pair<FrameKind, std::string>> received_;
};

}  // namespace muster
