#include "tests/unit/simulation/network.h"

#include <algorithm>
#include <utility>

#include "base/address.h"
#include "tests/unit/simulation/world.h"

namespace muster::sim {

std::string Network::HostAddress(int host) { return absl::StrCat("10.0.0.", host); }

void Network::Cut(std::set<int> from, std::set<int> to, absl::Duration duration) {
  std::erase_if(outages_, [this](const Outage& outage) { return outage.until <= world_.now(); });
  outages_.push_back({std::move(from), std::move(to), world_.now() + duration});
}

bool Network::Reaches(int from, int to) const {
  return std::ranges::none_of(outages_, [&](const Outage& outage) {
    return world_.now() < outage.until && outage.from.contains(from) && outage.to.contains(to);
  });
}

void Network::Send(int from, const Datagram& datagram) {
  const std::string host = SplitHostPort(datagram.address)->host;
  const int to = std::stoi(host.substr(host.rfind('.') + 1));
  if (firewall || !Reaches(from, to)) return;
  Datagram arrival = {JoinHostPort(HostAddress(from), kWitnessPort), datagram.bytes};
  absl::Duration delay;
  if (world_.faults && !world_.mild) {
    if (world_.Chance(0.05)) return;
    if (world_.Chance(0.05)) delay = kTick * world_.Between(1, 60);
    recorded_.push_back(arrival);
  }
  arriving_[to].emplace(world_.now() + delay, std::move(arrival));
}

std::vector<Datagram> Network::Receive(int host) {
  std::vector<Datagram> arrived;
  auto& queue = arriving_[host];
  while (!queue.empty() && queue.begin()->first <= world_.now()) {
    arrived.push_back(std::move(queue.extract(queue.begin()).mapped()));
  }
  if (!world_.faults || recorded_.empty() || !world_.Chance(0.2)) return arrived;
  // No outage stops these, so a host that trusted one would outlive its lease.
  const int last = static_cast<int>(recorded_.size()) - 1;
  std::string& bytes =
      arrived.emplace_back(recorded_[world_.Between(std::max(last - 30, 0), last)]).bytes;
  if (world_.Chance(0.3)) bytes[world_.Between(0, 7)] += 1;
  return arrived;
}

bool TcpFlow::Flows(absl::Time now, bool reachable) {
  if (stalled_at_ && now < retry_at_) return false;
  if (reachable) {
    stalled_at_.reset();
    return true;
  }
  if (!stalled_at_) stalled_at_ = now;
  retry_at_ = now + (now - *stalled_at_) + 2 * kTick;
  return false;
}

}  // namespace muster::sim
