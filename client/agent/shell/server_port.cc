#include "client/agent/shell/server_port.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <filesystem>
#include <system_error>

#include "absl/strings/numbers.h"
#include "base/diagnostics.h"

namespace muster {
namespace {

// A try is kept this long, which allows for a link whose queue is seconds deep.
constexpr absl::Duration kPortTryTimeout = absl::Seconds(5);

// Returns the far end of a socket, or an empty host. Unlike getpeername(), it also knows that of a
// connection that is still being made.
HostPort FarEnd(int socket) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  // SO_PEERNAME wants the exact size, which is that of the near end.
  if (getsockname(socket, address, &size) != 0 ||
      getsockopt(socket, SOL_SOCKET, SO_PEERNAME, address, &size) != 0) {
    return {};
  }
  return SocketAddress(address, size).ToHostPort();
}

}  // namespace

void ServerPort::Locate(const std::string& ip, const std::string& address) {
  const absl::StatusOr<HostPort> named = SplitHostPort(address);
  if (ip.empty() || !named.ok()) return;
  const absl::StatusOr<SocketAddress> parsed = SocketAddress::Parse(JoinHostPort(ip, named->port));
  LOG_IF_ERROR(parsed.status());
  if (parsed.ok()) address_ = *parsed;
}

void ServerPort::Try() {
  if (!address_) return;
  const absl::Time now = MonotonicNow();
  while (!tries_.empty() && now - tries_.front().began_at > kPortTryTimeout) tries_.pop_front();
  absl::StatusOr<Fd> socket = Connect(*address_);
  if (!socket.ok()) return;  // There is no route just now.
  Attempt& attempt = tries_.emplace_back(Attempt{*std::move(socket), now});
  attempt.writable = loop_.OnWritable(attempt.socket.get(), [this, &attempt] {
    attempt.writable = {};
    int error = 0;
    socklen_t size = sizeof error;
    PCHECK(getsockopt(attempt.socket.get(), SOL_SOCKET, SO_ERROR, &error, &size) == 0);
    attempt.socket.Reset();
    if (error != 0) return;
    tries_.clear();
    core_().ServerPortReached();
  });
}

// gRPC cannot be asked to close a connection that has calls, and a cancelled call still waits for a
// write that a full socket holds up. So the socket is shut down under it, which gRPC takes for a
// broken connection. A copy of each descriptor is used, in case gRPC closes its own meanwhile.
void ServerPort::BreakConnections() {
  if (!address_) return;
  const HostPort server = address_->ToHostPort();
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    int number = 0;
    if (!absl::SimpleAtoi(entry.path().filename().native(), &number)) continue;
    const HostPort far_end = FarEnd(number);
    // A name may have several addresses, and gRPC may have taken another one.
    if (far_end.port != server.port || IsLoopback(far_end.host) != IsLoopback(server.host)) {
      continue;
    }
    const Fd copy(fcntl(number, F_DUPFD_CLOEXEC, 0));
    if (FarEnd(copy.get()).port != server.port) continue;
    // What the socket still holds is dropped on close, since it is sent again on the next one.
    const linger drop = {.l_onoff = 1, .l_linger = 0};
    PLOG_IF(WARNING, setsockopt(copy.get(), SOL_SOCKET, SO_LINGER, &drop, sizeof drop) != 0);
    shutdown(copy.get(), SHUT_RDWR);  // It fails only if the connection has just ended.
  }
  LOG_IF(WARNING, error) << "cannot list this process's sockets: " << error.message();
}

}  // namespace muster
