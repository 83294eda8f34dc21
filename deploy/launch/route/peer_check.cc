#include "deploy/launch/route/peer_check.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/address.h"
#include "base/diagnostics.h"
#include "deploy/launch/route/peer_endpoint.h"

namespace muster {

PeerCheck::PeerCheck(EventLoop& loop, const Plan& plan, Hooks hooks)
    : loop_(loop), plan_(plan), hooks_(std::move(hooks)), hosts_(plan.hosts.size()) {}

void PeerCheck::OnMessage(int node_rank, const PeerCheckMessage& message) {
  if (message.has_listening()) {
    AddLocalEndpoints();
    AddEndpoint(node_rank, message.listening());
  }
  if (message.has_reached()) OnTried(node_rank, message.reached());
  if (message.has_closed()) OnClosed(node_rank);
}

// This waits for the first remote agent, so that no local agent inherits the listeners.
void PeerCheck::AddLocalEndpoints() {
  if (has_local_endpoints_) return;
  has_local_endpoints_ = true;
  for (int rank = 0; rank < std::ssize(hosts_); ++rank) {
    if (!plan_.hosts[rank].local) continue;
    PeerEndpoint endpoint;
    absl::StatusOr<Fd> listener = ListenForPeers(endpoint);
    const auto host = AdvertisedHost(plan_.common.iface(), {.advertise_host = "127.0.0.1"}, 0);
    LOG_IF_ERROR(listener.status());
    // The host's own agent reports an --iface that it lacks.
    if (!listener.ok() || !host.ok()) continue;
    endpoint.set_host(*host);
    hosts_[rank].listener = *std::move(listener);
    AddEndpoint(rank, endpoint);
  }
}

void PeerCheck::AddEndpoint(int node_rank, const PeerEndpoint& endpoint) {
  hosts_[node_rank].endpoint = endpoint;
  const int first = advertisers_.try_emplace(endpoint.host(), node_rank).first->second;
  if (AddressesCollide(*hosts_[first].endpoint, endpoint)) {
    Notify(absl::StrCat(plan_.hosts[std::min(first, node_rank)].name, " and ",
                        plan_.hosts[std::max(first, node_rank)].name, " both advertise ",
                        endpoint.host(), ", so their tasks cannot connect to each other; ",
                        kNatAdvice));
  }
  TryNext(Previous(node_rank));
  TryNext(node_rank);
}

void PeerCheck::TryNext(int node_rank) {
  HostState& from = hosts_[node_rank];
  HostState& to = hosts_[Next(node_rank)];
  if (!from.endpoint || !to.endpoint) return;
  // As in the job, the launcher's host goes by the address at which the others know it.
  const bool by_server = IsLoopback(to.endpoint->host()) && !from.endpoint->server_host().empty();
  to.tried_at = JoinHostPort(by_server ? from.endpoint->server_host() : to.endpoint->host(),
                             to.endpoint->port());
  if (plan_.hosts[node_rank].local) {
    from.probe.emplace(loop_, to.tried_at, kPeerTimeout,
                       [this, node_rank](bool open) { OnTried(node_rank, open); });
    return;
  }
  LauncherMessage message;
  message.mutable_peer_check()->set_try_peer(to.tried_at);
  hooks_.send(node_rank, message);
}

// A failure counts only once the peer confirms that it was listening, since it may have exited.
void PeerCheck::OnTried(int node_rank, bool reached) {
  const int peer = Next(node_rank);
  hosts_[peer].reached = reached;
  if (plan_.hosts[peer].local) {
    hosts_[peer].listener.Reset();
    OnClosed(peer);
    return;
  }
  LauncherMessage message;
  message.mutable_peer_check()->set_close(true);
  hooks_.send(peer, message);
}

void PeerCheck::OnClosed(int node_rank) {
  const HostState& host = hosts_[node_rank];
  if (host.reached || !host.endpoint) return;
  Notify(absl::StrCat(plan_.hosts[Previous(node_rank)].name, " cannot connect to ",
                      plan_.hosts[node_rank].name, " at ", host.tried_at,
                      ", so tasks that need to will hang or fail; ",
                      EphemeralPortAdvice(*host.endpoint),
                      "; 'muster doctor' tries more pairs, and tells a firewall from NAT"));
}

void PeerCheck::Notify(const std::string& text) {
  VLOG(1) << text;
  if (notified_) return;
  notified_ = true;
  hooks_.on_notice(text);
}

}  // namespace muster
