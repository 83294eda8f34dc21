#pragma once

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "service/storage/certificate.h"
#include "service/storage/state_dir.h"

namespace muster {

// What makes a restarted standing server the same server to those who hold its tickets.
struct Identity {
  std::string secret;
  TlsKeys keys;
  // These say how it was last started. An empty host means every address, and an empty `advertise`
  // is worked out afresh.
  std::string listen_host;
  int port = 0;
  std::string advertise;
  bool insecure = false;
};

// Reads the directory's identity, or makes one with no port. Lets `amend` change it, and if that
// succeeds stores any change durably. A lock file makes concurrent callers take turns.
absl::StatusOr<Identity> AmendIdentity(const StateDir& state,
                                       const std::function<absl::Status(Identity&)>& amend);

}  // namespace muster
