#include "deploy/launch/transport/tunnel.h"

#include <fcntl.h>

#include <utility>

#include "base/diagnostics.h"
#include "base/socket.h"
#include "base/status.h"

namespace muster {

Tunnel::Tunnel(EventLoop& loop, Sender send, std::string target)
    : loop_(loop), send_(std::move(send)), target_(std::move(target)) {}

void Tunnel::Carry(Fd socket) {
  TunnelMessage message;
  message.set_connection(++last_number_);
  message.set_open(true);
  send_(std::move(message));
  Attach(last_number_, std::move(socket));
}

void Tunnel::Receive(TunnelMessage message) {
  const uint64_t number = message.connection();
  if (message.has_open()) {
    const absl::StatusOr<SocketAddress> address = SocketAddress::Parse(target_);
    absl::StatusOr<Fd> socket = address.ok() ? Connect(*address) : address.status();
    LOG_IF_ERROR(Annotate(socket.status(), "the tunnel cannot connect to " + target_));
    Attach(number, std::move(socket).value_or(Fd()));
    return;
  }
  const auto connection = connections_.find(number);
  if (connection == connections_.end()) return;
  ByteSink& out = *connection->second.out;
  if (message.has_data()) out.Send(std::move(*message.mutable_data()));
  if (message.has_close()) out.WhenEmpty([this, number] { connections_.erase(number); });
}

void Tunnel::Attach(uint64_t number, Fd socket) {
  Fd copy(fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
  if (!copy.valid()) {
    Forward(number, "");
    return;
  }
  VLOG(1) << "tunnel connection " << number << " is open";
  Connection& connection = connections_[number];
  connection.in.emplace(loop_, std::move(socket), std::bind_front(&Tunnel::Forward, this, number));
  connection.out.emplace(loop_, std::move(copy));
}

void Tunnel::Forward(uint64_t number, absl::string_view bytes) {
  TunnelMessage message;
  message.set_connection(number);
  if (bytes.empty()) {
    VLOG(1) << "tunnel connection " << number << " is closed";
    message.set_close(true);
    connections_.erase(number);
  } else {
    message.set_data(bytes.data(), bytes.size());
  }
  send_(std::move(message));
}

}  // namespace muster
