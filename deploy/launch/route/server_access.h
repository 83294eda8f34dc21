#pragma once

#include <optional>
#include <string>

#include "deploy/launch/launch.pb.h"
#include "proto/ticket.h"

namespace muster {

// How a job's agents reach its server.
struct ServerAccess {
  // Describes a server in the launcher's process. Unless `port` is 0, the server also listens on
  // that port of all this host's addresses, and `tcp` is its ticket for that. `private_address` is
  // the one that needs no file.
  static ServerAccess Embedded(Ticket own, std::string private_address, const Ticket& tcp,
                               int port);
  // Describes a standing server. With `for_other_hosts` it looks the name up, which may block.
  static ServerAccess Standing(Ticket ticket, bool for_other_hosts);

  // This ticket works on the launcher's host.
  Ticket ticket;
  // The address to which tunnels lead.
  std::string tunnel_target;
  // How other hosts reach the server. If this is unset, they use the ticket as it is.
  std::optional<ServerRoute> route;
  bool embedded = false;
};

}  // namespace muster
