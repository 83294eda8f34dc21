#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "base/event_loop.h"
#include "base/file.h"
#include "deploy/launch/transport/byte_streams.h"
#include "deploy/launch/transport/frames.h"

namespace muster {

// One process's end of two pipes that carry messages to and from another process. The end of the
// incoming pipe also tells it that the other has exited or died. Use it from the loop's thread.
template <typename Incoming, typename Outgoing>
class MessagePipe {
 public:
  // The other process writes to `ends.read`, and reads from `ends.write`.
  MessagePipe(EventLoop& loop, Pipe ends, std::function<void(const Incoming&)> on_message)
      : in_(loop, std::move(ends.read),
            [this, on_message = std::move(on_message)](absl::string_view bytes) {
              peer_gone_ = bytes.empty();
              for (const std::string& payload : frames_.Feed(bytes)) {
                on_message(ParseFrame<Incoming>(payload));
              }
            }),
        out_(std::in_place, loop, std::move(ends.write)) {}

  // Never blocks.
  void Send(const Outgoing& message) {
    if (out_) out_->Send(EncodeFrame(message.SerializeAsString()));
  }
  // Makes peer_gone() true for the other process. Its messages still arrive.
  void HangUp() { out_.reset(); }
  bool peer_gone() const { return peer_gone_; }

 private:
  FrameDecoder frames_;
  ByteSource in_;
  std::optional<ByteSink> out_;
  bool peer_gone_ = false;
};

}  // namespace muster
