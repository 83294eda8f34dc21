#include "client/agent/host/network.h"

#include <arpa/inet.h>

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/address.h"
#include "base/file.h"
#include "base/socket.h"
#include "base/status.h"
#include "base/text.h"

namespace muster {
namespace {

// Returns 4 or 16 bytes, or none if the text is no address.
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
  if (IsUnixAddress(address)) return {.source = "127.0.0.1"};
  // The connection meets any of these failures too, and reports it.
  const absl::StatusOr<HostPort> server = SplitHostPort(address);
  if (!server.ok()) return {};
  const auto found = LookUp({server->host, /*port=*/9});
  if (!found.ok()) return {};
  for (const SocketAddress& one : *found) {
    if (const absl::StatusOr<Fd> probe = Connect(one, SOCK_DGRAM); probe.ok()) {
      return {.source = SocketAddress::Of(*probe).ToHostPort().host,
              .server = one.ToHostPort().host};
    }
  }
  return {};
}

}  // namespace muster
