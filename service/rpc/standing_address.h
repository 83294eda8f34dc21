// Where a standing server listens, and where its tickets say that it is. Both
// are settled with its identity, so they hold before its first start and after
// every restart.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "proto/ticket.h"
#include "service/rpc/listener.h"
#include "service/storage/identity.h"

namespace muster {

// Returns the address by which other hosts most likely reach this one. Its name will not do, since
// that often maps to loopback or to nothing.
std::string LikeliestOwnAddress(bool ipv4_only);

// Reads HOST:PORT, or a HOST, which gets port 0.
absl::StatusOr<HostPort> ParseAdvertised(const std::string& text);

// Listens at `listen`, or else as the last time, and records that in `identity`.
// Port 0 is the identity's own, which is picked at random if it has none yet.
absl::StatusOr<Listener> ListenAsStanding(const std::string& listen, const std::string& advertise,
                                          Identity& identity);

// Returns the ticket that grants everything. `identity` must have a port.
absl::StatusOr<Ticket> StandingTicket(const Identity& identity);

}  // namespace muster
