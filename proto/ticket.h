// A ticket: where a server is, how to recognise it, and a secret that it accepts.
// muster/v1/ticket.proto specifies the format.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace muster {

struct Ticket {
  // "host:port", or "unix:" and a path.
  std::string address;
  // The server's certificate in PEM. Empty: no TLS, as on a Unix socket.
  std::string certificate;
  // Opaque to clients. It carries its scope, signed by the server's own secret.
  std::string secret;
};

// One line, without its newline.
std::string FormatTicket(const Ticket& ticket);
absl::StatusOr<Ticket> ParseTicket(absl::string_view line);
// Fails with NOT_FOUND if there is no such file.
absl::StatusOr<Ticket> ReadTicket(const std::string& path);

struct Scope {
  // A job's name or id. Empty: every job.
  std::string job;
  bool read_only = false;
};

// A ticket that grants no more than `ticket` does, and no more than `scope`. It
// needs no server. Fails with PERMISSION_DENIED if `ticket` names another job,
// and a job's name and its id count as different here.
absl::StatusOr<Ticket> Narrow(const Ticket& ticket, const Scope& scope);

// A server's own secret, from which all that it accepts derive.
std::string NewRootSecret();
// What `secret` grants, or UNAUTHENTICATED.
absl::StatusOr<Scope> CheckSecret(absl::string_view root_secret, absl::string_view secret);

}  // namespace muster
