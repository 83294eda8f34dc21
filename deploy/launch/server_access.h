#pragma once

#include <optional>

#include "deploy/launch/launch.pb.h"
#include "proto/ticket.h"

namespace muster {

// How a job's agents reach its server.
struct ServerAccess {
  // A server in the launcher's process, which also listens on `port`, if not 0, of
  // all this host's addresses. `tcp` is its ticket for that.
  static ServerAccess Embedded(Ticket own, const Ticket& tcp, int port);
  // `for_other_hosts` has it look the server's name up, which may block.
  static ServerAccess Standing(Ticket ticket, bool for_other_hosts);

  // What works on the launcher's host. Tunnels lead there.
  Ticket ticket;
  // For other hosts. Unset: the ticket names a host, so they use it as it is.
  std::optional<ServerRoute> route;
  bool embedded = false;
};

}  // namespace muster
