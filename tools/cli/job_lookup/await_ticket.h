// A join may start before its server has written a ticket.
#pragma once

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "proto/ticket.h"
#include "tools/cli/job_lookup/locator.h"

namespace muster {

// Waits for the ticket that `locator` names, or else for that of a standing server
// in the state directory. A stop signal ends the wait, and is put in `stop_signal`.
absl::StatusOr<Ticket> AwaitTicket(const Locator& locator, absl::Duration timeout,
                                   int& stop_signal);

}  // namespace muster
