// Listening sockets. Muster makes its own, since gRPC's cannot listen before a
// fork, and die for good when descriptors run out.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "base/address.h"
#include "base/socket.h"

namespace muster {

struct Listener {
  bool is_tcp() const { return port != 0; }

  Fd fd;
  // A Unix socket has port 0.
  int port = 0;
  // A Unix socket's address, as a ticket holds it.
  std::string address;
  // The file to delete afterwards, if any.
  std::string path;
};

// An empty host is every address of both families. Port 0 lets the kernel pick.
// Fails with ALREADY_EXISTS if the port is taken.
absl::StatusOr<Listener> ListenOnTcp(const HostPort& where);
// Listens at `path`, in place of any earlier socket. Where that is too long or
// odd for a socket's address, or its file system has no sockets, it listens in
// the user's temporary directory.
absl::StatusOr<Listener> ListenPrivately(const std::string& path);
// Listens at exactly `path`, in place of any earlier socket.
absl::StatusOr<Listener> ListenAtPath(const std::string& path);
// Listens for Muster's own processes, at an abstract address, which needs no file.
absl::StatusOr<Listener> ListenInProcess();

}  // namespace muster
