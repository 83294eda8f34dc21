// Sockets by the addresses that tickets hold. Nothing here looks a name up.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/socket.h"

namespace muster {

// `address` is IP:PORT, unix:PATH or unix-abstract:NAME. A TCP connection may
// still be under way when this returns.
absl::StatusOr<Fd> StartConnection(const std::string& address);
absl::StatusOr<Fd> ListenAt(const std::string& address);
// On every IPv4 and IPv6 address, even over a port that is held. 0: any port.
absl::StatusOr<Fd> ListenOnPort(int port);
int BoundPort(const Fd& socket);

// Tries all the TCP addresses at once, and tells which accepted a connection
// within `patience`. If only the best is wanted, which is the earliest, it hardly
// waits for the others once one has.
std::vector<bool> Knock(const std::vector<std::string>& addresses, absl::Duration patience,
                        bool best_only = false);

}  // namespace muster
