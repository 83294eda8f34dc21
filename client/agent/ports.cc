#include "client/agent/ports.h"

#include <netinet/in.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <string>
#include <utility>

#include "base/status.h"

namespace muster {
namespace {

// Binds or connects a new socket to a name in the abstract namespace, which has no
// files and no permissions, and forgets a name when its holder dies.
template <typename Call>
absl::StatusOr<Fd> OpenLock(absl::string_view name, Call call) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const std::string path = absl::StrCat("muster/", name).substr(0, sizeof address.sun_path - 1);
  std::memcpy(&address.sun_path[1], path.data(), path.size());
  Fd lock(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const socklen_t size = offsetof(sockaddr_un, sun_path) + 1 + path.size();
  if (lock.valid() && call(lock.get(), reinterpret_cast<sockaddr*>(&address), size) == 0) {
    return lock;
  }
  if (errno == EADDRINUSE) return absl::AlreadyExistsError("this job or another holds it");
  return ErrnoError("cannot lock ", name);
}

void SetSocketOption(const Fd& socket, int level, int option, int value) {
  setsockopt(socket.get(), level, option, &value, sizeof value);
}

// Binds `port`, and sets it if it was 0.
absl::StatusOr<Fd> BindWildcard(int& port) {
  // Zeroed, it is the wildcard in both families, whose ports lie at the same place.
  sockaddr_in6 address{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  Fd holder(socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (holder.valid()) {
    SetSocketOption(holder, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  } else {
    address.sin6_family = AF_INET;
    holder.Reset(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  }
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (!holder.valid() || bind(holder.get(), generic, size) != 0 ||
      getsockname(holder.get(), generic, &size) != 0) {
    return ErrnoError("port ", port);
  }
  // Only now: set before the bind, these would admit a second holder.
  SetSocketOption(holder, SOL_SOCKET, SO_REUSEADDR, 1);
  SetSocketOption(holder, SOL_SOCKET, SO_REUSEPORT, 1);
  port = ntohs(address.sin6_port);
  return holder;
}

}  // namespace

absl::StatusOr<Fd> TakeHostLock(absl::string_view name) { return OpenLock(name, bind); }

bool IsHostLocked(absl::string_view name) { return OpenLock(name, connect).ok(); }

absl::StatusOr<HeldPort> HeldPort::Reserve(int first, int last) {
  const auto try_port = [](int port) -> absl::StatusOr<HeldPort> {
    HeldPort held;
    const auto lock = [&]() -> absl::Status {
      ASSIGN_OR_RETURN(held.lock_, TakeHostLock(absl::StrCat("port/", held.port_)));
      return absl::OkStatus();
    };
    // The lock comes first where it can: even a brief bind could fail the task to
    // which that port was released.
    held.port_ = port;
    if (port != 0) RETURN_IF_ERROR(Annotate(lock(), absl::StrCat("port ", port)));
    ASSIGN_OR_RETURN(held.socket_, BindWildcard(held.port_));
    if (port == 0) RETURN_IF_ERROR(lock());
    return held;
  };

  constexpr int kKernelTries = 100;
  const int count = first == 0 ? kKernelTries : last - first + 1;
  // Jobs that start together begin at different places.
  uint16_t start = 0;
  if (first != 0 && getrandom(&start, sizeof start, 0) < 0) start = 0;
  absl::StatusOr<HeldPort> held;
  for (int i = 0; i < count; ++i) {
    held = try_port(first == 0 ? 0 : first + (start + i) % count);
    if (held.ok()) return held;
  }
  const absl::string_view why = held.status().message();
  return absl::ResourceExhaustedError(
      first == 0 ? absl::StrCat("cannot reserve a port (", why, "); try --port-range")
                 : absl::StrCat("no port from ", first, " to ", last, " is free (", why,
                                "); widen --port-range: a job needs one port for each task "
                                "on a host, and one more"));
}

absl::Status HeldPort::Renew(int first, int last) {
  if (socket_.valid()) return absl::OkStatus();
  if (absl::StatusOr<Fd> again = BindWildcard(port_); again.ok()) {
    socket_ = *std::move(again);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(*this, Reserve(first, last));
  return absl::OkStatus();
}

}  // namespace muster
