#include "service/rpc/listener.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/diagnostics.h"
#include "base/random_id.h"
#include "base/socket.h"
#include "base/status.h"
#include "base/text.h"
#include "service/storage/state_dir.h"

namespace muster {
namespace {

absl::StatusOr<Listener> ListenOnUnix(const std::string& address) {
  ASSIGN_OR_RETURN(const SocketAddress own, SocketAddress::Parse(address));
  absl::StatusOr<Fd> fd = Listen(Bind(own, /*reuse_address=*/false));
  if (!fd.ok()) return Annotate(fd.status(), "cannot listen at " + Printable(address));
  return Listener{.fd = *std::move(fd), .address = address};
}

// Returns whether the path needs no escaping in a ticket or in a gRPC target, which is a URI.
bool IsPlainPath(const std::string& path) {
  return !absl::StartsWith(path, "//") && std::ranges::all_of(path, [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("/._-", c);
  });
}

// A restart must not wait for its old connections to time out, so the address is reused.
absl::StatusOr<Fd> BindHost(const HostPort& where) {
  if (where.host.empty()) return BindEveryAddress(where.port, /*reuse_address=*/true);
  const auto found = LookUp(where);
  if (!found.ok()) return InvalidArgument(found.status().message());
  absl::StatusOr<Fd> fd;
  for (const SocketAddress& address : *found) {
    fd = Bind(address, /*reuse_address=*/true);
    if (fd.ok() || absl::IsAlreadyExists(fd.status())) break;
  }
  return fd;
}

}  // namespace

absl::StatusOr<Listener> ListenOnTcp(const HostPort& where) {
  absl::StatusOr<Fd> fd = Listen(BindHost(where));
  if (absl::IsAlreadyExists(fd.status())) {
    return absl::AlreadyExistsError(absl::StrCat("port ", where.port, " is in use"));
  }
  if (!fd.ok()) {
    return Annotate(fd.status(),
                    "cannot listen on " + Printable(JoinHostPort(where.host, where.port)));
  }
  const int port = SocketAddress::Of(*fd).ToHostPort().port;
  return Listener{.fd = *std::move(fd), .port = port};
}

absl::StatusOr<Listener> ListenAtPath(const std::string& path) {
  unlink(path.c_str());  // If an old socket stays, binding fails.
  ASSIGN_OR_RETURN(Listener listener, ListenOnUnix("unix:" + path));
  PLOG_IF(WARNING, chmod(path.c_str(), 0600) != 0) << "cannot set the mode of " << path;
  listener.path = path;
  return listener;
}

absl::StatusOr<Listener> ListenPrivately(const std::string& path) {
  if (IsPlainPath(path)) {
    absl::StatusOr<Listener> listener = ListenAtPath(path);
    if (listener.ok()) return listener;
    VLOG(1) << "using the temporary directory: " << listener.status().message();
  }
  ASSIGN_OR_RETURN(const std::string temp, MakeUserTempDir());
  return ListenAtPath(absl::StrCat(temp, "/", RandomId(8), ".socket"));
}

absl::StatusOr<Listener> ListenInProcess() {
  return ListenOnUnix("unix-abstract:muster-" + RandomId());
}

}  // namespace muster
