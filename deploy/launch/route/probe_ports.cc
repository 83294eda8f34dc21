#include "deploy/launch/route/probe_ports.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/diagnostics.h"
#include "base/event_loop.h"
#include "base/socket.h"

namespace muster {

std::vector<bool> ProbePorts(const std::vector<std::string>& addresses, absl::Duration timeout,
                             bool first_only) {
  constexpr absl::Duration kWaitForEarlier = absl::Milliseconds(50);
  EventLoop loop;
  std::vector<bool> open(addresses.size());
  std::vector<Fd> sockets(addresses.size());
  std::vector<EventLoop::Subscription> pending(addresses.size());
  for (size_t i = 0; i < addresses.size(); ++i) {
    const absl::StatusOr<SocketAddress> address = SocketAddress::Parse(addresses[i]);
    absl::StatusOr<Fd> socket = address.ok() ? Connect(*address) : address.status();
    if (!socket.ok()) {
      VLOG(1) << "probing " << addresses[i] << ": " << socket.status().message();
      continue;
    }
    sockets[i] = *std::move(socket);
    pending[i] = loop.OnWritable(sockets[i].get(), [&, i] {
      int error = 0;
      socklen_t size = sizeof(error);
      PCHECK(getsockopt(sockets[i].get(), SOL_SOCKET, SO_ERROR, &error, &size) == 0);
      VLOG(1) << "probing " << addresses[i] << ": " << std::strerror(error);
      open[i] = error == 0;
      pending[i] = {};
    });
  }
  const auto first_open = [&] { return std::find(open.begin(), open.end(), true) - open.begin(); };
  const auto all_answered = [&] {
    const auto end = first_only ? pending.begin() + first_open() : pending.end();
    return std::none_of(pending.begin(), end, [](const auto& probe) { return probe.active(); });
  };
  loop.RunUntil([&] { return all_answered() || (first_only && first_open() < std::ssize(open)); },
                timeout);
  loop.RunUntil(all_answered, kWaitForEarlier);
  return open;
}

}  // namespace muster
