// Carries protobuf messages between an agent and one keeper.
#pragma once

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

  // Returns false once the peer has gone. What it sent before can still be received.
  bool open() const { return socket_.valid() && !peer_gone_; }
  // Call Transfer() when fd() is readable, and when it is writable while has_unsent().
  int fd() const { return socket_.get(); }
  bool has_unsent() const { return !outgoing_.empty(); }
  void Transfer();

  // If `attached` is a descriptor, a copy of it arrives no later than the message. It must stay
  // open until then.
  void Send(const google::protobuf::MessageLite& message, int attached = -1);
  // Returns false if no whole message has arrived.
  bool Receive(google::protobuf::MessageLite& message);
  // Returns the descriptor that arrived last, if any.
  Fd TakeAttached() { return std::move(attached_in_); }

 private:
  void Flush();
  void Fill();

  Fd socket_;
  bool peer_gone_ = false;
  std::string outgoing_;
  std::string incoming_;
  int attached_out_ = -1;
  Fd attached_in_;
};

}  // namespace muster
