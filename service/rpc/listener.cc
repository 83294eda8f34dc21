#include "service/rpc/listener.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/lookup.h"
#include "base/random_id.h"
#include "base/status.h"
#include "base/text.h"
#include "service/storage/state_dir.h"

namespace muster {
namespace {

// Invalid on failure, with errno set.
Fd BindAndListen(const sockaddr* address, socklen_t size) {
  Fd fd(socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd.valid()) return fd;
  if (address->sa_family != AF_UNIX) {
    const int on = 1;
    const int off = 0;
    // A restart must not wait for its old connections to time out.
    setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(fd.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  }
  if (bind(fd.get(), address, size) != 0 || listen(fd.get(), INT_MAX) != 0) fd.Reset();
  return fd;
}

absl::StatusOr<Fd> ListenOnName(const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (name.size() >= sizeof address.sun_path) return InvalidArgument(name, " is too long");
  std::ranges::copy(name, address.sun_path);
  Fd fd = BindAndListen(reinterpret_cast<const sockaddr*>(&address),
                        offsetof(sockaddr_un, sun_path) + name.size());
  if (!fd.valid()) return ErrnoError("cannot listen at ", Printable(name));
  return fd;
}

absl::StatusOr<Listener> ListenAtPath(const std::string& path) {
  unlink(path.c_str());
  ASSIGN_OR_RETURN(Fd fd, ListenOnName(path));
  chmod(path.c_str(), 0600);
  return Listener{.fd = std::move(fd), .address = "unix:" + path, .path = path};
}

// It can stand in a ticket and in a gRPC target, which is a URI, as it is.
bool IsPlainPath(const std::string& path) {
  return !absl::StartsWith(path, "//") && std::ranges::all_of(path, [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("/._-", c);
  });
}

absl::StatusOr<Listener> ListenOnHost(const std::string& host, int port) {
  const absl::StatusOr<AddressList> found = LookUp({host, port});
  if (!found.ok()) {
    return InvalidArgument("cannot listen on ", Quoted(host), ": ", found.status().message());
  }
  Fd fd;
  for (const addrinfo* one = found->get(); one != nullptr && !fd.valid(); one = one->ai_next) {
    fd = BindAndListen(one->ai_addr, one->ai_addrlen);
    if (!fd.valid() && errno == EADDRINUSE) {
      return absl::AlreadyExistsError(absl::StrCat("port ", port, " is in use"));
    }
  }
  sockaddr_storage bound{};
  socklen_t size = sizeof bound;
  auto* address = reinterpret_cast<sockaddr*>(&bound);
  if (!fd.valid() || getsockname(fd.get(), address, &size) != 0) {
    return ErrnoError("cannot listen on ", JoinHostPort(host, port));
  }
  return Listener{.fd = std::move(fd), .port = NumericAddress(*address).port};
}

}  // namespace

absl::StatusOr<Listener> ListenOnTcp(const HostPort& where) {
  if (!where.host.empty()) return ListenOnHost(where.host, where.port);
  absl::StatusOr<Listener> both = ListenOnHost("::", where.port);
  if (both.ok() || absl::IsAlreadyExists(both.status())) return both;
  // The kernel may have no IPv6.
  return ListenOnHost("0.0.0.0", where.port);
}

absl::StatusOr<Listener> ListenPrivately(const std::string& path) {
  if (IsPlainPath(path)) {
    if (absl::StatusOr<Listener> listener = ListenAtPath(path); listener.ok()) return listener;
  }
  ASSIGN_OR_RETURN(const std::string temp, MakeUserTempDir());
  return ListenAtPath(absl::StrCat(temp, "/", RandomId(8), ".socket"));
}

absl::StatusOr<Listener> ListenInProcess() {
  const std::string name = "muster-" + RandomId();
  ASSIGN_OR_RETURN(Fd fd, ListenOnName('\0' + name));
  return Listener{.fd = std::move(fd), .address = "unix-abstract:" + name};
}

HostPort NumericAddress(const sockaddr& address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  in_port_t port = 0;
  if (address.sa_family == AF_INET) {
    const auto& v4 = reinterpret_cast<const sockaddr_in&>(address);
    inet_ntop(AF_INET, &v4.sin_addr, text.data(), text.size());
    port = v4.sin_port;
  } else if (address.sa_family == AF_INET6) {
    const auto& v6 = reinterpret_cast<const sockaddr_in6&>(address);
    inet_ntop(AF_INET6, &v6.sin6_addr, text.data(), text.size());
    port = v6.sin6_port;
  }
  absl::string_view host = text.data();
  if (absl::StrContains(host, '.')) absl::ConsumePrefix(&host, "::ffff:");
  return {std::string(host), ntohs(port)};
}

}  // namespace muster
