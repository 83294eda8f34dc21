#include "deploy/launch/sockets.h"

#include <algorithm>
#include <cstddef>

#include "absl/strings/strip.h"
#include "base/address.h"
#include "base/event_loop.h"
#include "base/status.h"
#include "base/text.h"

namespace muster {

absl::StatusOr<Fd> StartConnection(const std::string& address) {
  ASSIGN_OR_RETURN(const SocketAddress target, SocketAddress::Parse(address));
  return Connect(target);
}

absl::StatusOr<Fd> ListenAt(const std::string& address) {
  ASSIGN_OR_RETURN(const SocketAddress own, SocketAddress::Parse(address));
  return Listen(Bind(own, /*reuse_address=*/true));
}

absl::StatusOr<Fd> ListenOnPort(int port) {
  return Listen(BindEveryAddress(port, /*reuse_address=*/true));
}

int BoundPort(const Fd& socket) { return SocketAddress::Of(socket).ToHostPort().port; }

std::vector<bool> Knock(const std::vector<std::string>& addresses, absl::Duration patience,
                        bool best_only) {
  constexpr absl::Duration kWaitForBetter = absl::Milliseconds(50);
  EventLoop loop;
  std::vector<bool> open(addresses.size());
  std::vector<Fd> sockets(addresses.size());
  std::vector<EventLoop::Subscription> pending(addresses.size());
  for (size_t i = 0; i < addresses.size(); ++i) {
    absl::StatusOr<Fd> connection = StartConnection(addresses[i]);
    if (!connection.ok()) continue;
    sockets[i] = *std::move(connection);
    pending[i] = loop.OnWritable(sockets[i].get(), [&, i] {
      int error = 0;
      socklen_t size = sizeof(error);
      getsockopt(sockets[i].get(), SOL_SOCKET, SO_ERROR, &error, &size);
      open[i] = error == 0;
      pending[i] = {};
    });
  }
  // Whether the answer is settled, counting the addresses up to the first that is open.
  const auto best = [&] { return std::find(open.begin(), open.end(), true) - open.begin(); };
  const auto settled = [&] {
    const auto end = best_only ? pending.begin() + best() : pending.end();
    return std::none_of(pending.begin(), end, [](const auto& knock) { return knock.active(); });
  };
  loop.RunUntil([&] { return settled() || (best_only && best() < std::ssize(open)); }, patience);
  loop.RunUntil(settled, kWaitForBetter);
  return open;
}

}  // namespace muster
