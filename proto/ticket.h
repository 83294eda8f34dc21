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
};

// Returns a ticket that grants no more than `ticket` does, and no more than `scope`. It needs no
// server. Fails with PERMISSION_DENIED if `ticket` names another job; a job's name and its id count
// as different here.
absl::StatusOr<Ticket> Narrow(const Ticket& ticket, const Scope& scope);

// Makes a server's own secret, from which all the secrets that it accepts derive.
std::string NewRootSecret();
// Returns what `secret` grants, or UNAUTHENTICATED.
absl::StatusOr<Scope> CheckSecret(absl::string_view root_secret, absl::string_view secret);

}  // namespace muster
