#include "client/agent/host/ports.h"

#include <sys/random.h>

#include <string>
#include <utility>

#include "base/socket.h"
#include "base/status.h"
#include "client/keeper/kernel_files.h"

namespace muster {
namespace {

constexpr char kLockNamespace[] = "muster/";

// A lock is a socket's name in the abstract namespace, which has no files and no permissions, and
// forgets a name when its holder dies.
SocketAddress LockAddress(absl::string_view name) {
  constexpr size_t kLongestName = 100;
  return *SocketAddress::Parse(
      absl::StrCat("unix-abstract:", kLockNamespace, name.substr(0, kLongestName)));
}

// Binds `port`, and sets it if it was 0.
absl::StatusOr<Fd> BindWildcard(int& port) {
  absl::StatusOr<Fd> bound = BindEveryAddress(port, /*reuse_address=*/false);
  if (!bound.ok()) return Annotate(bound.status(), absl::StrCat("port ", port));
  Fd holder = *std::move(bound);
  // These options come after the bind, which they would otherwise let succeed for a second holder.
  SetSocketOption(holder, SOL_SOCKET, SO_REUSEADDR, 1);
  SetSocketOption(holder, SOL_SOCKET, SO_REUSEPORT, 1);
  port = SocketAddress::Of(holder).ToHostPort().port;
  return holder;
}

}  // namespace

absl::StatusOr<Fd> TakeHostLock(absl::string_view name) {
  absl::StatusOr<Fd> lock = Bind(LockAddress(name), /*reuse_address=*/false, SOCK_DGRAM);
  if (lock.ok()) return lock;
  if (absl::IsAlreadyExists(lock.status())) {
    return absl::AlreadyExistsError("this job or another holds it");
  }
  return Annotate(lock.status(), absl::StrCat("cannot lock ", name));
}

bool IsHostLocked(absl::string_view name) { return Connect(LockAddress(name), SOCK_DGRAM).ok(); }

std::string FindHostLock(absl::string_view prefix) {
  // Each line ends with a socket's name, and an abstract name is written after "@".
  const std::string sockets = ReadKernelFile("/proc/net/unix");
  const std::string wanted = absl::StrCat(" @", kLockNamespace, prefix);
  const size_t found = sockets.find(wanted);
  if (found == std::string::npos) return "";
  const size_t rest = found + wanted.size();
  return sockets.substr(rest, sockets.find('\n', rest) - rest);
}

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
