#include "client/agent/network.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/address.h"
#include "base/file.h"
#include "base/lookup.h"
#include "base/status.h"
#include "base/text.h"

namespace muster {
namespace {

// Empty for another family than IP's.
std::string AddressText(const sockaddr* address) {
  std::array<char, NI_MAXHOST> text{};
  getnameinfo(address, sizeof(sockaddr_in6), text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

// 4 or 16 bytes, or none if it is no address.
std::string AddressBytes(const std::string& text) {
  std::string bytes(sizeof(in6_addr), '\0');
  if (inet_pton(AF_INET6, text.c_str(), bytes.data()) == 1) return bytes;
  bytes.resize(inet_pton(AF_INET, text.c_str(), bytes.data()) == 1 ? sizeof(in_addr) : 0);
  return bytes;
}

// A block without a length is one address.
bool InBlock(const std::string& address, absl::string_view block) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(block, '/');
  const std::string ours = AddressBytes(address);
  const std::string theirs = AddressBytes(parts.first);
  size_t bits = 8 * theirs.size();
  if (!parts.second.empty() && !absl::SimpleAtoi(parts.second, &bits)) return false;
  if (ours.size() != theirs.size() || bits > 8 * ours.size()) return false;
  for (size_t bit = 0; bit < bits; ++bit) {
    if (((ours[bit / 8] ^ theirs[bit / 8]) & (0x80 >> bit % 8)) != 0) return false;
  }
  return true;
}

}  // namespace

std::vector<InterfaceAddress> InterfaceAddresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<InterfaceAddress> addresses;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* one = first; one != nullptr; one = one->ifa_next) {
      if (one->ifa_addr == nullptr || one->ifa_addr->sa_family != family) continue;
      std::string text = AddressText(one->ifa_addr);
      if ((one->ifa_flags & IFF_UP) != 0 && !absl::StrContains(text, '%')) {
        addresses.push_back({one->ifa_name, std::move(text)});
      }
    }
  }
  return addresses;
}

absl::StatusOr<std::string> PickAddress(const std::vector<InterfaceAddress>& addresses,
                                        absl::string_view iface) {
  std::vector<std::string> known;
  for (const auto& [interface, address] : addresses) {
    if (interface == iface || InBlock(address, iface)) return address;
    known.push_back(absl::StrCat(interface, " ", address));
  }
  return InvalidArgument("--iface ", Quoted(iface), " matches no address of this host, which has ",
                         absl::StrJoin(known, ", "));
}

std::string InterfaceWith(absl::string_view address) {
  if (IsLoopback(address)) return "lo";
  const std::vector<InterfaceAddress> addresses = InterfaceAddresses();
  const auto found = std::ranges::find(addresses, address, &InterfaceAddress::address);
  return found == addresses.end() ? "" : found->interface;
}

RouteEnds RouteToServer(const std::string& address) {
  if (absl::StartsWith(address, "unix:") || absl::StartsWith(address, "unix-abstract:")) {
    return {.source = "127.0.0.1"};
  }
  const absl::StatusOr<HostPort> server = SplitHostPort(address);
  if (!server.ok()) return {};
  const absl::StatusOr<AddressList> found = LookUp({server->host, /*port=*/9});
  if (!found.ok()) return {};
  for (const addrinfo* one = found->get(); one != nullptr; one = one->ai_next) {
    const Fd probe(socket(one->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    sockaddr_in6 storage{};
    auto* source = reinterpret_cast<sockaddr*>(&storage);
    socklen_t size = sizeof storage;
    if (connect(probe.get(), one->ai_addr, one->ai_addrlen) == 0 &&
        getsockname(probe.get(), source, &size) == 0) {
      return {.source = AddressText(source), .server = AddressText(one->ai_addr)};
    }
  }
  return {};
}

}  // namespace muster
