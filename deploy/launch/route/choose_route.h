// How a host finds the server, and which of its own addresses its peers can use.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "deploy/launch/launch.pb.h"

namespace muster {

// A host's own IP addresses, and those of the ssh connection that reached it.
struct LocalAddresses {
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

struct ChosenRoute {
  // Whether this host can connect to the server. Otherwise it needs a tunnel.
  bool direct = false;
  // The address of the server's host. With a tunnel it is a guess, and may be empty.
  std::string server_host;
  // With a tunnel, the address that this host's tasks advertise.
  std::string advertise_host;
};

// Decides how this host reaches the server, for an agent and for `muster doctor` alike. It blocks
// as FindServerHost() does.
ChosenRoute ChooseRoute(const ServerRoute& route, absl::Duration round_trip);

}  // namespace muster
