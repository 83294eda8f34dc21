#include "deploy/launch/route/choose_route.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/address.h"
#include "base/diagnostics.h"
#include "base/getenv.h"
#include "base/interfaces.h"
#include "deploy/launch/route/probe_ports.h"

namespace muster {

LocalAddresses::LocalAddresses(std::vector<std::string> addresses, absl::string_view ssh_connection)
    : own(std::move(addresses)) {
  const std::vector<absl::string_view> words = absl::StrSplit(ssh_connection, ' ');
  if (words.size() != 4) return;
  const std::string server(absl::StripPrefix(words[2], "::ffff:"));
  // srun passes on the variable of the user's own login, which says nothing here.
  if (!absl::c_linear_search(own, server)) return;
  ssh_client = std::string(absl::StripPrefix(words[0], "::ffff:"));
  ssh_server = server;
}

std::vector<std::string> LocalAddresses::ServerCandidates(const ServerRoute& route) const {
  std::vector<std::string> hosts;
  if (absl::c_linear_search(route.hosts(), ssh_client)) hosts.push_back(ssh_client);
  // An address that both hosts have, such as docker0's, leads back to this one.
  for (const std::string& host : route.hosts()) {
    if (host != ssh_client && !absl::c_linear_search(own, host)) hosts.push_back(host);
  }
  if (!hosts.empty() || route.hosts().empty()) return hosts;
  // This host has all of the server's addresses, so it is the server's host. Only other hosts can
  // tell which of several is right, and the server replaces loopback by the one that they use.
  if (route.hosts_size() > 1) hosts.emplace_back("127.0.0.1");
  hosts.push_back(route.hosts(0));
  return hosts;
}

std::string LocalAddresses::AddressForPeers() const {
  if (!ssh_server.empty()) return ssh_server;
  return own.empty() ? "127.0.0.1" : own.front();
}

std::optional<std::string> FindServerHost(const std::vector<std::string>& candidates, int port,
                                          absl::Duration round_trip) {
  if (port == 0) return std::nullopt;
  std::vector<std::string> addresses;
  addresses.reserve(candidates.size());
  for (const std::string& host : candidates) addresses.push_back(JoinHostPort(host, port));
  VLOG(1) << "looking for the server at " << absl::StrJoin(addresses, ", ");
  const absl::Duration allowance = std::min(2 * round_trip, absl::Seconds(3));
  // There are two tries, because TCP itself would wait a whole second before it repeated a lost
  // packet.
  for (const int timeout_ms : {150, 350}) {
    const std::vector<bool> open =
        ProbePorts(addresses, absl::Milliseconds(timeout_ms) + allowance, /*first_only=*/true);
    const auto best = absl::c_find(open, true);
    if (best != open.end()) return candidates[best - open.begin()];
  }
  return std::nullopt;
}

ChosenRoute ChooseRoute(const ServerRoute& route, absl::Duration round_trip) {
  const LocalAddresses here(OwnAddresses(), GetEnv("SSH_CONNECTION"));
  const std::vector<std::string> candidates = here.ServerCandidates(route);
  if (const auto host = FindServerHost(candidates, route.port(), round_trip)) {
    VLOG(1) << "route: direct, to " << JoinHostPort(*host, route.port());
    return {.direct = true, .server_host = *host};
  }
  VLOG(1) << "route: through a tunnel; tasks advertise " << here.AddressForPeers();
  return {.server_host = candidates.empty() ? "" : candidates.front(),
          .advertise_host = here.AddressForPeers()};
}

}  // namespace muster
