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

// What a host knows of its place in the network.
struct Whereabouts {
  // This process's.
  static Whereabouts Here();
  // `ssh_connection` is the value that sshd gives SSH_CONNECTION, or empty.
  Whereabouts(std::vector<std::string> addresses, absl::string_view ssh_connection);

  // Those of the server's addresses that are worth trying from here, the best first.
  std::vector<std::string> Candidates(const ServerRoute& route) const;
  // The address to advertise when the way to the server says nothing.
  std::string AddressForPeers() const;

  std::vector<std::string> own;
  // The two ends of the ssh connection, or empty.
  std::string ssh_client;
  std::string ssh_server;
};

// The best of the candidates that accepts a connection. If a firewall drops the
// packets, it takes half a second and a few of the `round_trip`s that the link is known to need.
std::optional<std::string> FindServerHost(const std::vector<std::string>& candidates, int port,
                                          absl::Duration round_trip = {});

}  // namespace muster
