#include "deploy/launch/tunnel.h"

#include <fcntl.h>

#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "deploy/launch/sockets.h"

namespace muster {

Tunnel::Tunnel(EventLoop& loop, FrameHandler send, std::string target)
    : loop_(loop), send_(std::move(send)), target_(std::move(target)) {}

void Tunnel::Carry(Fd socket) {
  send_(FrameKind::kOpen, absl::StrCat(++last_number_, " "));
  Attach(last_number_, std::move(socket));
}

void Tunnel::Attach(uint64_t number, Fd socket) {
  const auto on_bytes = [this, number](absl::string_view bytes) {
    send_(bytes.empty() ? FrameKind::kClose : FrameKind::kData, absl::StrCat(number, " ", bytes));
    if (bytes.empty()) connections_.erase(number);
  };
  Fd copy(fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
  if (!copy.valid()) {
    on_bytes("");
    return;
  }
  connections_[number] = {std::make_unique<ByteSource>(loop_, std::move(socket), on_bytes),
                          std::make_unique<ByteSink>(loop_, std::move(copy))};
}

void Tunnel::Receive(FrameKind kind, const std::string& payload) {
  const size_t space = payload.find(' ');
  uint64_t number = 0;
  if (space == std::string::npos || !absl::SimpleAtoi(payload.substr(0, space), &number)) return;
  if (kind == FrameKind::kOpen) {
    Attach(number, StartConnection(target_).value_or(Fd()));
    return;
  }
  const auto connection = connections_.find(number);
  if (connection == connections_.end()) return;
  ByteSink& out = *connection->second.out;
  if (kind == FrameKind::kData) out.Send(payload.substr(space + 1));
  if (kind == FrameKind::kClose) out.WhenEmpty([this, number] { connections_.erase(number); });
}

}  // namespace muster
