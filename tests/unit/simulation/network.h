#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "client/agent/core/effects.h"

namespace muster::sim {

struct World;

// The server's number among the nodes. Hosts count from 0.
inline constexpr int kServerNode = -1;
inline constexpr int kWitnessPort = 9000;

// Who reaches whom, and the datagrams that are on their way. While the world has faults, datagrams
// are also lost, delayed, damaged, and replayed to anyone.
class Network {
 public:
  explicit Network(World& world) : world_(world) {}

  static std::string HostAddress(int host);

  // Drops what is sent from any of `from` to any of `to`.
  void Cut(std::set<int> from, std::set<int> to, absl::Duration duration);
  bool Reaches(int from, int to) const;

  void Send(int from, const Datagram& datagram);
  // Returns the datagrams that have arrived at the host.
  std::vector<Datagram> Receive(int host);

  // No datagram gets through.
  bool firewall = false;

 private:
  struct Outage {
    std::set<int> from;
    std::set<int> to;
    absl::Time until;
  };

  World& world_;
  std::vector<Outage> outages_;
  // By host, and by when they arrive.
  std::map<int, std::multimap<absl::Time, Datagram>> arriving_;
  std::vector<Datagram> recorded_;
};

// One direction of a TCP connection, which doubles the time between its tries during an outage.
class TcpFlow {
 public:
  // Returns whether data gets through now. Call it on every tick.
  bool Flows(absl::Time now, bool reachable);

 private:
  std::optional<absl::Time> stalled_at_;
  absl::Time retry_at_;
};

}  // namespace muster::sim
