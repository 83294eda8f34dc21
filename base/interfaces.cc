#include "base/interfaces.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/socket.h"
#include "glog/logging.h"

namespace muster {
namespace {

// Whether this is a network for the host's own containers and machines, or that of its BMC.
bool IsHostOnly(absl::string_view interface, absl::string_view address) {
  for (const char* prefix : {"docker", "br-", "virbr", "veth", "cni", "podman", "lxc", "lxd"}) {
    if (absl::StartsWith(interface, prefix)) return true;
  }
  return absl::StartsWith(address, "169.254.");
}

}  // namespace

std::vector<InterfaceAddress> InterfaceAddresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) {
    PLOG(WARNING) << "cannot list the network interfaces";
    return {};
  }
  std::vector<InterfaceAddress> addresses;
  for (const int family : {AF_INET, AF_INET6}) {
    const socklen_t size = family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    for (const ifaddrs* one = first; one != nullptr; one = one->ifa_next) {
      if (one->ifa_addr == nullptr || one->ifa_addr->sa_family != family) continue;
      std::string text = SocketAddress(one->ifa_addr, size).ToHostPort().host;
      if ((one->ifa_flags & IFF_UP) != 0 && !absl::StrContains(text, '%')) {
        addresses.push_back({one->ifa_name, std::move(text)});
      }
    }
  }
  freeifaddrs(first);
  return addresses;
}

std::vector<std::string> OwnAddresses() {
  const std::string routes = ReadFile("/proc/net/route").value_or("");
  const auto merit = [&](const InterfaceAddress& one) {
    const bool has_default_route =
        absl::StrContains(routes, absl::StrCat("\n", one.interface, "\t00000000\t"));
    return std::pair(has_default_route, !IsHostOnly(one.interface, one.address));
  };
  std::vector<InterfaceAddress> ranked = InterfaceAddresses();
  std::ranges::stable_sort(ranked, std::greater(), merit);
  std::vector<std::string> addresses;
  for (InterfaceAddress& one : ranked) {
    if (!IsLoopback(one.address)) addresses.push_back(std::move(one.address));
  }
  return addresses;
}

}  // namespace muster
