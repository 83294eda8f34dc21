// Which of this host's addresses its tasks advertise. Its own name is never looked up.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/interfaces.h"

namespace muster {

// Returns the first of `addresses` on the interface, or in the CIDR block, that `iface` names.
absl::StatusOr<std::string> PickAddress(const std::vector<InterfaceAddress>& addresses,
                                        absl::string_view iface);
// Returns the name of the interface that has `address`, or an empty string if none has.
std::string InterfaceWith(absl::string_view address);

// The IP addresses at the two ends of the route to a server. Both are empty if there is none yet.
struct RouteEnds {
  std::string source;
  std::string server;
};

// Asks the kernel, and sends nothing. It looks up the server's name, if `address`
// has one. A Unix socket's source is loopback.
RouteEnds RouteToServer(const std::string& address);

}  // namespace muster
