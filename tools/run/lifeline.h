#pragma once

#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/event_loop.h"
#include "base/file.h"
#include "deploy/launch/byte_streams.h"
#include "deploy/launch/frames.h"

namespace muster {

// One end of the pipes between `run` and its supervisor. Each takes their end for
// the other's.
class Lifeline {
 public:
  // Each of the pair reads what the other writes.
  static absl::StatusOr<std::pair<Pipe, Pipe>> MakeEnds();

  Lifeline(EventLoop& loop, Pipe end, FrameHandler on_frame);

  // Never blocks.
  void Send(FrameKind kind, absl::string_view payload = "");
  // Makes it broken() for the other end. Frames still come in.
  void HangUp() { out_.reset(); }
  bool broken() const { return broken_; }

 private:
  FrameDecoder frames_;
  ByteSource in_;
  std::optional<ByteSink> out_;
  bool broken_ = false;
};

}  // namespace muster
