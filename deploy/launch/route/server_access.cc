#include "deploy/launch/route/server_access.h"

#include <string>
#include <utility>
#include <vector>

#include "base/address.h"
#include "base/interfaces.h"
#include "base/socket.h"
#include "client/agent/host/network.h"
#include "deploy/launch/route/choose_route.h"

namespace muster {
namespace {

ServerRoute MakeRoute(const std::vector<std::string>& hosts, int port, const Ticket& direct,
                      const Ticket& tunnel) {
  ServerRoute route;
  route.mutable_hosts()->Add(hosts.begin(), hosts.end());
  route.set_port(port);
  route.set_direct_ticket(FormatTicket(direct));
  route.set_tunnel_ticket(FormatTicket(tunnel));
  return route;
}

// Other hosts may have no DNS, and a tunnel needs an address. If the name's first
// address does not answer, the name stays, since it may have others.
std::string ResolveServerName(const std::string& address) {
  const absl::StatusOr<HostPort> server = SplitHostPort(address);
  if (!server.ok() || IsIpAddress(server->host)) return address;
  const std::string host = RouteToServer(address).server;
  return FindServerHost({host}, server->port) ? JoinHostPort(host, server->port) : address;
}

}  // namespace

ServerAccess ServerAccess::Embedded(Ticket own, std::string private_address, const Ticket& tcp,
                                    int port) {
  ServerAccess access = {
      .ticket = std::move(own), .tunnel_target = std::move(private_address), .embedded = true};
  if (port != 0) access.route = MakeRoute(OwnAddresses(), port, tcp, access.ticket);
  return access;
}

ServerAccess ServerAccess::Standing(Ticket ticket, bool for_other_hosts) {
  if (for_other_hosts) ticket.address = ResolveServerName(ticket.address);
  ServerAccess access = {.ticket = ticket};
  // Only a Unix address has no host and port.
  const HostPort server = SplitHostPort(ticket.address).value_or(HostPort());
  if (IsUnixAddress(ticket.address)) {
    access.route = MakeRoute(OwnAddresses(), 0, ticket, ticket);
  } else if (IsLoopback(server.host)) {
    if (!IsIpAddress(server.host)) access.ticket.address = JoinHostPort("127.0.0.1", server.port);
    // It may listen on this host's other addresses too.
    access.route = MakeRoute(OwnAddresses(), server.port, ticket, ticket);
  } else if (IsIpAddress(server.host)) {
    access.route = MakeRoute({server.host}, server.port, ticket, ticket);
  }
  access.tunnel_target = access.ticket.address;
  return access;
}

}  // namespace muster
