// This host's network interfaces. The host's own name is never looked up.
#pragma once

#include <string>
#include <vector>

namespace muster {

struct InterfaceAddress {
  std::string interface;
  std::string address;
};

// Returns the addresses of the interfaces that are up, IPv4 first, without link-local IPv6.
std::vector<InterfaceAddress> InterfaceAddresses();

// Returns this host's IP addresses that another host might reach, the likeliest first. Loopback is
// left out. The interface with the default route comes first, and networks for the host's own
// containers and virtual machines come last.
std::vector<std::string> OwnAddresses();

}  // namespace muster
