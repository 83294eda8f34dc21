// What a launcher's processes say to each other over pipes.
//
// A frame is one line: a mark, a kind, and a payload with its newlines escaped.
// So a shell script can write one, a transport that buffers lines passes it on,
// and whatever a login's start-up files print is skipped.
#pragma once

#include <functional>
#include <string>

#include "absl/strings/string_view.h"

namespace muster {

inline constexpr char kFrameMark[] = "@muster@";

enum class FrameKind : char {
  // From the bootstrap script: see bootstrap.h.
  kExited = 'X',
  kMissing = 'M',
  kSendBinary = 'B',
  kUnfit = 'U',

  // From `muster agent`, when it is the right build. It is answered with Orders.
  kHello = 'H',
  kOrders = 'O',
  // The agent cannot reach the server, and goes through the launcher.
  kTunnelled = 'T',
  // Text: something to tell the user, and why the sender is about to exit.
  kNotice = 'N',
  kError = 'E',
  // A local agent has cleaned up, and exits with 0.
  kLeaving = 'L',

  // See tunnel.h.
  kOpen = 'o',
  kData = 'd',
  kClose = 'c',

  // See launch.proto.
  kClock = 'K',
  kFindings = 'F',
  kPeers = 'P',

  // See tools/run/supervisor.h.
  kCreated = 'C',
  kActivity = 'A',
  kReleased = 'R',
  kEnded = 'Z',
};

using FrameHandler = std::function<void(FrameKind kind, const std::string& payload)>;

std::string EncodeFrame(FrameKind kind, absl::string_view payload = "");

// Finds the frames in a stream of bytes, however it is cut.
class FrameDecoder {
 public:
  void Feed(absl::string_view bytes, const FrameHandler& on_frame);

 private:
  // The unfinished line, and whether it is known to hold a mark.
  std::string line_;
  bool marked_ = false;
};

}  // namespace muster
