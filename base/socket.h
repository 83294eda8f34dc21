// Socket addresses, and the calls that bind, listen and connect.
// An error holds only the reason, such as "Permission denied": the caller adds what it was trying.
#pragma once

#include <sys/socket.h>

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/address.h"
#include "base/file.h"

namespace muster {

// An IPv4, IPv6 or Unix address, in the form that the kernel takes.
class SocketAddress {
 public:
  // Copies an address that the kernel or the C library returned.
  SocketAddress(const sockaddr* address, socklen_t size);
  // Reads an address as a ticket holds it: IP:PORT, unix:PATH or unix-abstract:NAME. It looks no
  // name up.
  static absl::StatusOr<SocketAddress> Parse(absl::string_view text);
  // Returns the address to which a socket is bound.
  static SocketAddress Of(const Fd& socket);

  int family() const { return storage_.ss_family; }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t size() const { return size_; }
  // Returns the IP address in digits, and the port. A mapped IPv4 address is written as IPv4, and a
  // link-local one ends with "%interface". A Unix address gives an empty host and port 0.
  HostPort ToHostPort() const;

 private:
  sockaddr_storage storage_{};
  socklen_t size_;
};

// Returns the addresses of a host, the best first. It may block on DNS. `localhost` is loopback
// even where there is no /etc/hosts.
absl::StatusOr<std::vector<SocketAddress>> LookUp(const HostPort& where);
bool IsIpAddress(const std::string& host);

// The two ends of a Unix stream connection, both blocking and close-on-exec.
using SocketPair = std::pair<Fd, Fd>;
absl::StatusOr<SocketPair> MakeSocketPair();
// Returns whether the other end of a Unix connection is this user's. An abstract socket has no
// permissions, so anyone may connect to it.
bool PeerIsOwnUser(const Fd& socket);

void SetSocketOption(const Fd& socket, int level, int option, int value);

// Returns a non-blocking socket that is bound to `address`. Fails with ALREADY_EXISTS if the
// address is taken. With `reuse_address`, a port is not taken by old connections that linger on
// it, or by a reservation. An IPv6 socket takes IPv4 too.
absl::StatusOr<Fd> Bind(const SocketAddress& address, bool reuse_address, int type = SOCK_STREAM);
// Binds `port` on every address of both families, or of IPv4 where the kernel has no IPv6. Port 0
// lets the kernel pick.
absl::StatusOr<Fd> BindEveryAddress(int port, bool reuse_address, int type = SOCK_STREAM);
// Makes the result of one of those two listen, or passes its error on.
absl::StatusOr<Fd> Listen(absl::StatusOr<Fd> bound);

// Connects a new socket. A TCP socket is non-blocking, and its connection may still be under way.
// A Unix stream socket blocks, since it would otherwise fail while the server's queue is full.
absl::StatusOr<Fd> Connect(const SocketAddress& address, int type = SOCK_STREAM);

}  // namespace muster
