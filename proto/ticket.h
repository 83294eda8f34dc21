// A ticket: where a server is, how to recognise it, and a secret that it accepts.
// muster/v1/ticket.proto specifies the format.
#pragma once

#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace muster {

struct Ticket {
  // "host:port", or "unix:" and a path.
  std::string address;
  // The server's certificate in PEM. If it is empty there is no TLS, as on a Unix socket.
  std::string certificate;
  // The secret is opaque to clients. It carries its scope, signed by the server's own secret.
  std::string secret;
};

// Returns one line, without its newline.
std::string FormatTicket(const Ticket& ticket);
absl::StatusOr<Ticket> ParseTicket(absl::string_view line);
// Fails with NOT_FOUND if there is no such file.
absl::StatusOr<Ticket> ReadTicket(const std::string& path);

struct Scope {
  // A job's name or id. If it is empty, the scope covers every job.
  std::string job;
  bool read_only = false;
  // By the server's clock. It is rounded up to a whole second.
  absl::Time expires = absl::InfiniteFuture();
  // Only CheckSecret() sets this: the id of the ticket that was given `expires`, if any was.
  std::string grant;
};

// Returns what the ticket says of itself, which only its server can confirm.
absl::StatusOr<Scope> ScopeOf(const Ticket& ticket);

// Returns a ticket that grants no more than `ticket` does, and no more than `scope`. It needs no
// server. Fails with PERMISSION_DENIED if `ticket` names another job, or expires sooner than a
// time that `scope` gives. A job's name and its id count as different here.
absl::StatusOr<Ticket> Narrow(const Ticket& ticket, const Scope& scope);

// Returns a ticket that grants the same, but has an id of its own.
absl::StatusOr<Ticket> WithNewId(const Ticket& ticket);

// Returns the id by which the ticket is revoked, together with those made from it. It is no secret.
std::string TicketId(const Ticket& ticket);
bool IsTicketId(absl::string_view text);

// Makes a server's own secret, from which all the secrets that it accepts derive.
std::string NewRootSecret();
// Returns what `secret` grants, or UNAUTHENTICATED. `revoked` holds tickets' ids. It does not look
// at the clock: see CheckExpiry().
absl::StatusOr<Scope> CheckSecret(absl::string_view root_secret, absl::string_view secret,
                                  const std::set<std::string>& revoked = {});
// Fails with UNAUTHENTICATED if the scope has expired by `now`.
absl::Status CheckExpiry(const Scope& scope, absl::Time now);
// Returns text such as "2027-01-09 12:00:00 UTC".
std::string DescribeExpiry(absl::Time expires);

}  // namespace muster
