#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "base/event_loop.h"
#include "base/file.h"
#include "deploy/launch/byte_streams.h"
#include "deploy/launch/frames.h"

namespace muster {

// One end of a tunnel, which carries any number of connections as the frames
// kOpen, kData and kClose. Each payload begins with the connection's number and
// a space.
//
// It never pushes back, so one stalled connection holds up no other. What it
// buffers is bounded by the flow control of the HTTP/2 that it carries.
class Tunnel {
 public:
  // `send` passes a frame to the other end. Connections that are opened there lead
  // to `target`, an address for StartConnection(); if it is empty they are refused.
  Tunnel(EventLoop& loop, FrameHandler send, std::string target = "");

  // Carries this connection to the other end's target.
  void Carry(Fd socket);
  // Takes a frame from the other end, and ignores other kinds.
  void Receive(FrameKind kind, const std::string& payload);

 private:
  struct Connection {
    std::unique_ptr<ByteSource> in;
    std::unique_ptr<ByteSink> out;
  };

  void Attach(uint64_t number, Fd socket);

  EventLoop& loop_;
  const FrameHandler send_;
  const std::string target_;
  uint64_t last_number_ = 0;
  std::map<uint64_t, Connection> connections_;
};

}  // namespace muster
