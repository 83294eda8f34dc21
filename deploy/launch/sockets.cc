#include "deploy/launch/sockets.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstddef>

#include "absl/strings/strip.h"
#include "base/address.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/launch/event_loop.h"

namespace muster {
namespace {

struct SocketAddress {
  union {
    sockaddr any;
    sockaddr_in v4;
    sockaddr_in6 v6;
    sockaddr_un local = {};
  };
  socklen_t size = sizeof(sockaddr_in6);
};

absl::StatusOr<SocketAddress> ParseSocketAddress(absl::string_view text) {
  SocketAddress address;
  const size_t start = absl::ConsumePrefix(&text, "unix-abstract:") ? 1 : 0;
  if (start == 1 || absl::ConsumePrefix(&text, "unix:")) {
    address.local.sun_family = AF_UNIX;
    const size_t size =
        text.copy(address.local.sun_path + start, sizeof(address.local.sun_path) - 1);
    address.size = offsetof(sockaddr_un, sun_path) + start + size;
    return address;
  }
  ASSIGN_OR_RETURN(const HostPort parts, SplitHostPort(text));
  if (in_addr ip{}; inet_pton(AF_INET, parts.host.c_str(), &ip) == 1) {
    address.v4 = {.sin_family = AF_INET, .sin_port = htons(parts.port), .sin_addr = ip};
  } else if (in6_addr ip6{}; inet_pton(AF_INET6, parts.host.c_str(), &ip6) == 1) {
    address.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(parts.port), .sin6_addr = ip6};
  } else {
    return InvalidArgument(Quoted(parts.host), " is not an IP address");
  }
  return address;
}

void SetSocketFlag(const Fd& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof(value));
}

}  // namespace

absl::StatusOr<Fd> StartConnection(const std::string& address) {
  ASSIGN_OR_RETURN(const SocketAddress target, ParseSocketAddress(address));
  // Without blocking, a Unix socket would fail while the server's queue is full.
  const bool tcp = target.any.sa_family != AF_UNIX;
  Fd fd(socket(target.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | (tcp ? SOCK_NONBLOCK : 0), 0));
  if (!fd.valid() || (connect(fd.get(), &target.any, target.size) != 0 && errno != EINPROGRESS)) {
    return ErrnoError("cannot connect to ", address);
  }
  if (tcp) SetSocketFlag(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  return fd;
}

absl::StatusOr<Fd> ListenAt(const std::string& address) {
  ASSIGN_OR_RETURN(const SocketAddress own, ParseSocketAddress(address));
  Fd fd(socket(own.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd.valid()) return ErrnoError("cannot listen on ", address);
  SetSocketFlag(fd, SOL_SOCKET, SO_REUSEADDR, 1);
  if (own.any.sa_family == AF_INET6) SetSocketFlag(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (bind(fd.get(), &own.any, own.size) != 0 || listen(fd.get(), SOMAXCONN) != 0) {
    return ErrnoError("cannot listen on ", address);
  }
  return fd;
}

absl::StatusOr<Fd> ListenOnPort(int port) {
  absl::StatusOr<Fd> both = ListenAt(JoinHostPort("::", port));
  return both.ok() ? std::move(both) : ListenAt(JoinHostPort("0.0.0.0", port));
}

int BoundPort(const Fd& socket) {
  SocketAddress own;
  getsockname(socket.get(), &own.any, &own.size);
  return ntohs(own.any.sa_family == AF_INET ? own.v4.sin_port : own.v6.sin6_port);
}

bool IsIpAddress(const std::string& host) { return ParseSocketAddress(JoinHostPort(host, 1)).ok(); }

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
