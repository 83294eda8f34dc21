#include "client/keeper/message_socket.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>

namespace muster {
namespace {

using FrameLength = uint32_t;

// A message header with room for one descriptor.
struct MessageHeader {
  MessageHeader(char* data, size_t size) : bytes{.iov_base = data, .iov_len = size} {
    header.msg_iov = &bytes;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }

  iovec bytes;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

}  // namespace

void MessageSocket::Transfer() {
  Flush();
  Fill();
}

void MessageSocket::Send(const google::protobuf::MessageLite& message, int attached) {
  if (!open()) return;
  const auto length = static_cast<FrameLength>(message.ByteSizeLong());
  outgoing_.append(reinterpret_cast<const char*>(&length), sizeof length);
  message.AppendToString(&outgoing_);
  if (attached >= 0) attached_out_ = attached;
  Flush();
}

bool MessageSocket::Receive(google::protobuf::MessageLite& message) {
  FrameLength length = 0;
  if (incoming_.size() < sizeof length) return false;
  std::memcpy(&length, incoming_.data(), sizeof length);
  if (incoming_.size() < sizeof length + length) return false;
  const bool parsed =
      message.ParseFromArray(incoming_.data() + sizeof length, static_cast<int>(length));
  incoming_.erase(0, sizeof length + length);
  return parsed;
}

void MessageSocket::Flush() {
  if (outgoing_.empty() || !open()) return;
  MessageHeader message_header(outgoing_.data(), outgoing_.size());
  if (attached_out_ >= 0) {
    cmsghdr* rights = CMSG_FIRSTHDR(&message_header.header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof(int));
    std::memcpy(CMSG_DATA(rights), &attached_out_, sizeof(int));
  } else {
    message_header.header.msg_controllen = 0;
  }
  const ssize_t sent = sendmsg(fd(), &message_header.header, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent <= 0) return;  // Fill() finds out whether the peer has gone.
  outgoing_.erase(0, sent);
  attached_out_ = -1;
}

void MessageSocket::Fill() {
  std::array<char, 4096> buffer;
  while (open()) {
    MessageHeader message_header(buffer.data(), buffer.size());
    const ssize_t count = recvmsg(fd(), &message_header.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (count < 0 && errno == EAGAIN) return;
    if (count <= 0) {
      peer_gone_ = true;
      return;
    }
    incoming_.append(buffer.data(), count);
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&message_header.header)) {
      int attached = -1;
      std::memcpy(&attached, CMSG_DATA(rights), sizeof attached);
      attached_in_.Reset(attached);
    }
  }
}

}  // namespace muster
