#include "deploy/launch/route/peer_endpoint.h"

#include <sys/stat.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/address.h"
#include "base/interfaces.h"
#include "base/socket.h"
#include "base/status.h"
#include "client/agent/host/network.h"

namespace muster {

absl::StatusOr<std::string> AdvertisedHost(const std::string& iface, const ChosenRoute& route,
                                           int port) {
  if (!iface.empty()) return PickAddress(InterfaceAddresses(), iface);
  if (!route.direct) return route.advertise_host;
  return RouteToServer(JoinHostPort(route.server_host, port)).source;
}

absl::StatusOr<Fd> ListenForPeers(PeerEndpoint& endpoint) {
  ASSIGN_OR_RETURN(Fd listener, Listen(BindEveryAddress(0, /*reuse_address=*/false)));
  endpoint.set_port(SocketAddress::Of(listener).ToHostPort().port);
  // Where /proc is hidden, all networks look alike and the advice names no range.
  struct stat network {};
  if (stat("/proc/self/ns/net", &network) == 0) {
    const std::string boot = ReadFile("/proc/sys/kernel/random/boot_id").value_or("");
    endpoint.set_network(absl::StrCat(boot, network.st_ino));
  }
  const std::string range = ReadFile("/proc/sys/net/ipv4/ip_local_port_range").value_or("");
  endpoint.set_ephemeral_ports(
      absl::StrJoin(absl::StrSplit(range, absl::ByAnyChar(" \t\n"), absl::SkipEmpty()), "-"));
  return listener;
}

bool AddressesCollide(const PeerEndpoint& a, const PeerEndpoint& b) {
  return a.host() == b.host() && !a.host().empty() && !IsLoopback(a.host()) &&
         a.network() != b.network();
}

std::string EphemeralPortAdvice(const PeerEndpoint& endpoint) {
  const std::string& range = endpoint.ephemeral_ports();
  return absl::StrCat("open the ephemeral ports ", range, range.empty() ? "" : " ",
                      "between the hosts, because Gloo, NCCL and MPI listen on them whatever "
                      "--port-range says, or pick another network with --iface");
}

}  // namespace muster
