#include "client/agent/shell/witness_socket.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <string>
#include <utility>

#include "base/diagnostics.h"
#include "base/socket.h"

namespace muster {

WitnessPort WitnessPort::Open(const AgentPlan& plan) {
  if (plan.only_agent()) return {};
  absl::StatusOr<Fd> bound;
  // Without a range both ends are 0, and the kernel picks.
  for (int port = plan.first_port(); port <= plan.last_port() && !bound.ok(); ++port) {
    bound = BindEveryAddress(port, /*reuse_address=*/false, SOCK_DGRAM);
  }
  if (!bound.ok()) {
    LOG(WARNING) << "cannot be a witness without a UDP port: " << bound.status().message();
    return {};
  }
  const int port = SocketAddress::Of(*bound).ToHostPort().port;
  return {*std::move(bound), port};
}

WitnessSocket::WitnessSocket(EventLoop& loop, CoreAccess core, const WitnessPort& port)
    : core_(std::move(core)), socket_(port.socket) {
  if (socket_.valid()) readable_ = loop.OnReadable(socket_.get(), [this] { Receive(); });
}

// A datagram that cannot be sent is as good as one that is lost on the way.
void WitnessSocket::Send(const Datagram& datagram) {
  const absl::StatusOr<SocketAddress> to = SocketAddress::Parse(datagram.address);
  if (!to.ok()) {
    VLOG(1) << "cannot send to " << datagram.address << ": " << to.status().message();
  } else if (sendto(socket_.get(), datagram.bytes.data(), datagram.bytes.size(), 0, to->get(),
                    to->size()) < 0) {
    VLOG(1) << "cannot send to " << datagram.address << ": " << std::strerror(errno);
  }
}

// It reads one datagram at a time, so that a flood cannot hold up the loop's other work.
void WitnessSocket::Receive() {
  std::array<char, 256> bytes{};
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  const ssize_t count = recvfrom(socket_.get(), bytes.data(), bytes.size(), 0, address, &size);
  if (count < 0) return;
  const HostPort from = SocketAddress(address, size).ToHostPort();
  core_().DatagramReceived({JoinHostPort(from.host, from.port), std::string(bytes.data(), count)});
}

}  // namespace muster
