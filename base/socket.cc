#include "base/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstddef>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "glog/logging.h"

namespace muster {
namespace {

absl::StatusOr<std::vector<SocketAddress>> GetAddresses(const char* host, int port, int flags) {
  const addrinfo hints = {.ai_flags = AI_NUMERICSERV | flags, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host, std::to_string(port).c_str(), &hints, &first)) {
    return absl::NotFoundError(gai_strerror(error));
  }
  std::vector<SocketAddress> addresses;
  for (const addrinfo* one = first; one != nullptr; one = one->ai_next) {
    addresses.emplace_back(one->ai_addr, one->ai_addrlen);
  }
  freeaddrinfo(first);
  return addresses;
}

// An abstract name begins with a zero byte.
absl::StatusOr<SocketAddress> UnixAddress(const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (name.size() >= sizeof address.sun_path) {
    return InvalidArgument(Quoted(name), " is too long for a socket's address");
  }
  std::ranges::copy(name, address.sun_path);
  return SocketAddress(reinterpret_cast<const sockaddr*>(&address),
                       offsetof(sockaddr_un, sun_path) + name.size());
}

// The system's own words for errno, to which the caller adds what it was trying.
absl::Status SocketError() {
  const int error = errno;
  return {error == EADDRINUSE ? absl::StatusCode::kAlreadyExists : absl::ErrnoToStatusCode(error),
          std::strerror(error)};
}

}  // namespace

SocketAddress::SocketAddress(const sockaddr* address, socklen_t size) : size_(size) {
  CHECK_LE(size, sizeof storage_);
  std::memcpy(&storage_, address, size);
}

absl::StatusOr<SocketAddress> SocketAddress::Parse(absl::string_view text) {
  if (absl::ConsumePrefix(&text, "unix-abstract:")) return UnixAddress('\0' + std::string(text));
  if (absl::ConsumePrefix(&text, "unix:")) return UnixAddress(std::string(text));
  ASSIGN_OR_RETURN(const HostPort where, SplitHostPort(text));
  const auto addresses = GetAddresses(where.host.c_str(), where.port, AI_NUMERICHOST);
  if (!addresses.ok()) return InvalidArgument(Quoted(where.host), " is not an IP address");
  return addresses->front();
}

SocketAddress SocketAddress::Of(const Fd& socket) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  PCHECK(getsockname(socket.get(), address, &size) == 0);
  return {address, size};
}

HostPort SocketAddress::ToHostPort() const {
  if (family() != AF_INET && family() != AF_INET6) return {};
  std::array<char, NI_MAXHOST> text{};
  getnameinfo(get(), size_, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  absl::string_view host = text.data();
  if (absl::StrContains(host, '.')) absl::ConsumePrefix(&host, "::ffff:");
  // Both families keep the port in the same place.
  return {std::string(host), ntohs(reinterpret_cast<const sockaddr_in*>(get())->sin_port)};
}

absl::StatusOr<std::vector<SocketAddress>> LookUp(const HostPort& where) {
  // No name at all means the loopback addresses.
  return GetAddresses(where.host == "localhost" ? nullptr : where.host.c_str(), where.port, 0);
}

bool IsIpAddress(const std::string& host) {
  return GetAddresses(host.c_str(), 0, AI_NUMERICHOST).ok();
}

absl::StatusOr<SocketPair> MakeSocketPair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return ErrnoError("cannot make a socket");
  }
  return SocketPair(Fd(ends[0]), Fd(ends[1]));
}

bool PeerIsOwnUser(const Fd& socket) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
}

void SetSocketOption(const Fd& socket, int level, int option, int value) {
  PLOG_IF(WARNING, setsockopt(socket.get(), level, option, &value, sizeof value) != 0)
      << "cannot set socket option " << option;
}

absl::StatusOr<Fd> Bind(const SocketAddress& address, bool reuse_address, int type) {
  Fd fd(socket(address.family(), type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd.valid()) return SocketError();
  if (reuse_address) SetSocketOption(fd, SOL_SOCKET, SO_REUSEADDR, 1);
  if (address.family() == AF_INET6) SetSocketOption(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (bind(fd.get(), address.get(), address.size()) != 0) return SocketError();
  return fd;
}

absl::StatusOr<Fd> BindEveryAddress(int port, bool reuse_address, int type) {
  absl::StatusOr<Fd> fd;
  for (const char* wildcard : {"::", "0.0.0.0"}) {
    ASSIGN_OR_RETURN(const auto address, SocketAddress::Parse(JoinHostPort(wildcard, port)));
    fd = Bind(address, reuse_address, type);
    if (fd.ok() || absl::IsAlreadyExists(fd.status())) break;
  }
  return fd;
}

absl::StatusOr<Fd> Listen(absl::StatusOr<Fd> bound) {
  // The kernel cuts the length of the queue to its own limit.
  if (bound.ok() && listen(bound->get(), INT_MAX) != 0) return SocketError();
  return bound;
}

absl::StatusOr<Fd> Connect(const SocketAddress& address, int type) {
  const bool tcp = address.family() != AF_UNIX && type == SOCK_STREAM;
  Fd fd(socket(address.family(), type | SOCK_CLOEXEC | (tcp ? SOCK_NONBLOCK : 0), 0));
  if (!fd.valid()) return SocketError();
  if (connect(fd.get(), address.get(), address.size()) != 0 && errno != EINPROGRESS) {
    return SocketError();
  }
  if (tcp) SetSocketOption(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  return fd;
}

}  // namespace muster
