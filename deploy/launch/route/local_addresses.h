// How a host finds the server, and which of its own addresses its peers can use.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/interfaces.h"
#include "deploy/launch/launch.pb.h"

namespace muster {

// A host's own IP addresses, and those of the ssh connection that reached it.
struct LocalAddresses {
  static LocalAddresses OfThisHost();
  // `ssh_connection` is the value that sshd gives SSH_CONNECTION, or empty.
  LocalAddresses(std::vector<std::string> addresses, absl::string_view ssh_connection);

  // Returns those of the server's addresses that are worth trying from here, the best first.
  std::vector<std::string> ServerCandidates(const ServerRoute& route) const;
  // Returns the address to advertise when there is no connection to the server to take it from.
  std::string AddressForPeers() const;

  std::vector<std::string> own;
  // The two ends of the ssh connection, or empty.
  std::string ssh_client;
  std::string ssh_server;
};

// Returns the first of the candidates that accepts a connection. If a firewall drops the packets,
// it blocks for half a second plus four times the `round_trip` that the link is known to need.
std::optional<std::string> FindServerHost(const std::vector<std::string>& candidates, int port,
                                          absl::Duration round_trip = {});

}  // namespace muster
