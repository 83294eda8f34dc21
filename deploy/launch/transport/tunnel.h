#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "base/event_loop.h"
#include "base/file.h"
#include "deploy/launch/launch.pb.h"
#include "deploy/launch/transport/byte_streams.h"

namespace muster {

// One end of a tunnel, which carries any number of connections as TunnelMessages. Use it from the
// loop's thread.
//
// It applies no back-pressure, so a stalled connection holds up no other. What it buffers is
// bounded by the flow control of the HTTP/2 that it carries.
class Tunnel {
 public:
  using Sender = std::function<void(TunnelMessage message)>;

  // `send` passes a message to the other end. Connections that are opened there lead to `target`,
  // an address for SocketAddress::Parse(). Without a target they are refused.
  Tunnel(EventLoop& loop, Sender send, std::string target = "");

  // Carries this connection to the other end's target.
  void Carry(Fd socket);
  // Handles a message from the other end.
  void Receive(TunnelMessage message);

 private:
  struct Connection {
    std::optional<ByteSource> in;
    std::optional<ByteSink> out;
  };

  void Attach(uint64_t number, Fd socket);
  // Sends what was read from a connection. No bytes mean that it has ended.
  void Forward(uint64_t number, absl::string_view bytes);

  EventLoop& loop_;
  const Sender send_;
  const std::string target_;
  uint64_t last_number_ = 0;
  std::map<uint64_t, Connection> connections_;
};

}  // namespace muster
