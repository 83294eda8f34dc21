// Messages between an agent and one keeper.
#pragma once

#include <poll.h>

#include <cstdint>
#include <string>
#include <utility>

#include "base/file.h"
#include "google/protobuf/message_lite.h"

namespace muster {

// One end of a stream socket. Nothing here blocks, so a paused peer stalls nobody.
class MessageSocket {
 public:
  MessageSocket() = default;
  explicit MessageSocket(Fd socket) : socket_(std::move(socket)) {}

  // False once the peer has gone. What it sent before can still be received.
  bool open() const { return socket_.valid(); }
  // Poll for these, and then call Transfer().
  int fd() const { return socket_.get(); }
  int16_t events() const { return outgoing_.empty() ? POLLIN : POLLIN | POLLOUT; }
  void Transfer();

  // A copy of `attached`, if given, arrives no later than the message. It must
  // stay open until then.
  void Send(const google::protobuf::MessageLite& message, int attached = -1);
  // False if no whole message has arrived.
  bool Receive(google::protobuf::MessageLite& message);
  // The descriptor that arrived last, if any.
  Fd TakeAttached() { return std::move(attached_in_); }

 private:
  void Flush();
  void Fill();

  Fd socket_;
  std::string outgoing_;
  std::string incoming_;
  int attached_out_ = -1;
  Fd attached_in_;
};

}  // namespace muster
