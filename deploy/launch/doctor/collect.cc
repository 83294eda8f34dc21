#include "deploy/launch/doctor/collect.h"

#include <sys/socket.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <set>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/time/clock.h"
#include "base/address.h"
#include "base/console.h"
#include "base/interfaces.h"
#include "base/socket.h"
#include "base/status.h"
#include "deploy/launch/session/host_sessions.h"

namespace muster {
namespace {

// Each host tries only this many of the hosts after it in the list, so the work stays linear.
constexpr size_t kMostPeersTried = 32;
// This leaves time for the copy of the binary, and for a slow nvidia-smi.
constexpr absl::Duration kProbeTimeout = absl::Minutes(3);
constexpr absl::Duration kAnswerTimeout = absl::Seconds(30);

// The launcher's own host may also have been reached through ssh or srun.
bool IsLaunchersHost(const HostResult& host) {
  return host.local || (host.findings && IsLoopback(host.findings->endpoint().host()));
}

// The hosts' connections to the stand-in server still wait in its queue, with their sources.
void MarkHostsBehindNat(const Fd& server, std::vector<HostResult>& hosts) {
  std::set<std::string> sources;
  while (true) {
    sockaddr_storage peer{};
    socklen_t size = sizeof(peer);
    auto* const address = reinterpret_cast<sockaddr*>(&peer);
    if (!Fd(accept4(server.get(), address, &size, SOCK_CLOEXEC)).valid()) break;
    sources.insert(SocketAddress(address, size).ToHostPort().host);
  }
  for (HostResult& host : hosts) {
    host.behind_nat = host.findings && !host.local && !host.findings->tunnelled() &&
                      !sources.contains(host.findings->endpoint().host());
  }
}

class HostResultCollector {
 public:
  HostResultCollector(const Plan& plan, int port) : plan_(plan) {
    for (const std::string& host : OwnAddresses()) route_.add_hosts(host);
    route_.set_port(port);
    for (const PlannedHost& host : plan.hosts) {
      hosts_.emplace_back().result = {.name = host.name, .local = host.local};
    }
  }

  absl::StatusOr<std::vector<HostResult>> Run(absl::Duration login_timeout) {
    ASSIGN_OR_RETURN(
        sessions_,
        HostSessions::Open(loop_, plan_,
                           {.on_hello = std::bind_front(&HostResultCollector::OnHello, this),
                            .on_message = std::bind_front(&HostResultCollector::OnMessage, this),
                            .on_end = std::bind_front(&HostResultCollector::OnEnd, this),
                            .on_notice = Say}));
    sessions_->AwaitLogins(login_timeout);
    sessions_->AwaitAll([this](int i) { return hosts_[i].result.findings.has_value(); },
                        kProbeTimeout);
    AskToProbePeers();
    sessions_->AwaitAll([this](int i) { return !hosts_[i].probing_peers; }, kAnswerTimeout);
    sessions_->Close();
    std::vector<HostResult> results;
    results.reserve(hosts_.size());
    for (const HostState& host : hosts_) results.push_back(host.result);
    return results;
  }

 private:
  struct HostState {
    HostResult result;
    absl::Time asked_at;
    bool probing_peers = false;
  };

  void OnHello(int index, LaunchRequest& request) {
    *request.mutable_route() = route_;
    request.set_probe_only(true);
    hosts_[index].result.logged_in = true;
    hosts_[index].asked_at = absl::Now();
  }

  void OnMessage(int index, const AgentMessage& message) {
    HostState& host = hosts_[index];
    HostResult& result = host.result;
    const ProbeMessage& probe = message.probe();
    if (probe.has_clock_micros()) {
      // The host read its clock at some time between the question and the answer.
      const absl::Time theirs = absl::FromUnixMicros(probe.clock_micros());
      result.clock_skew = theirs - std::max(host.asked_at, std::min(theirs, absl::Now()));
    } else if (probe.has_findings()) {
      result.findings = probe.findings();
    } else if (probe.has_unreachable_peers()) {
      host.probing_peers = false;
      const auto closed = [&](const std::string& address) {
        return absl::c_linear_search(probe.unreachable_peers().addresses(), address);
      };
      for (const int peer : result.tried) {
        const std::vector<std::string> addresses = Addresses(peer);
        if (addresses.empty()) continue;
        if (closed(addresses.front())) {
          result.unreached.push_back(peer);
        } else if (closed(addresses.back())) {
          result.unreached_ephemeral.push_back(peer);
        }
      }
    }
  }

  void OnEnd(int index, const Session::End& end) {
    HostResult& result = hosts_[index].result;
    result.findings.reset();
    result.error = end.error;
    result.logged_in = end.stage != Session::Stage::kConnecting;
  }

  // Returns the IP:PORT of the host's task port and then of its ephemeral one, if it listens.
  std::vector<std::string> Addresses(int index) const {
    const std::optional<HostFindings>& findings = hosts_[index].result.findings;
    if (!findings || findings->task_port() == 0) return {};
    const PeerEndpoint& endpoint = findings->endpoint();
    return {JoinHostPort(endpoint.host(), findings->task_port()),
            JoinHostPort(endpoint.host(), endpoint.port())};
  }

  // As in a job, this host advertises the address by which the others know it.
  void NameLocalHosts() {
    const auto other = absl::c_find_if(hosts_, [](const HostState& host) {
      return !IsLaunchersHost(host.result) && host.result.findings &&
             !host.result.findings->endpoint().server_host().empty();
    });
    if (other == hosts_.end() || !plan_.common.iface().empty()) return;
    for (HostState& host : hosts_) {
      std::optional<HostFindings>& findings = host.result.findings;
      if (findings && IsLaunchersHost(host.result)) {
        findings->mutable_endpoint()->set_host(other->result.findings->endpoint().server_host());
      }
    }
  }

  void AskToProbePeers() {
    NameLocalHosts();
    const int count = static_cast<int>(hosts_.size());
    for (int i = 0; i < count; ++i) {
      HostState& host = hosts_[i];
      if (!host.result.findings) continue;
      LauncherMessage message;
      PeerAddresses& peers = *message.mutable_probe_peers();
      for (int step = 1; step < count && host.result.tried.size() < kMostPeersTried; ++step) {
        const int peer = (i + step) % count;
        const std::vector<std::string> addresses = Addresses(peer);
        if (addresses.empty()) continue;
        peers.mutable_addresses()->Add(addresses.begin(), addresses.end());
        host.result.tried.push_back(peer);
      }
      host.probing_peers = true;
      sessions_->session(i).Send(message);
    }
  }

  const Plan& plan_;
  EventLoop loop_;
  std::unique_ptr<HostSessions> sessions_;
  ServerRoute route_;
  std::deque<HostState> hosts_;
};

}  // namespace

absl::StatusOr<std::vector<HostResult>> CollectHostResults(const Plan& plan,
                                                           absl::Duration login_timeout) {
  // This socket stands in for a job's server. The kernel answers, so nothing need accept.
  ASSIGN_OR_RETURN(const Fd server, Listen(BindEveryAddress(0, /*reuse_address=*/true)));
  const int port = SocketAddress::Of(server).ToHostPort().port;
  ASSIGN_OR_RETURN(std::vector<HostResult> hosts,
                   HostResultCollector(plan, port).Run(login_timeout));
  // With --iface, a host advertises another address than the one that it connects from.
  if (plan.common.iface().empty()) MarkHostsBehindNat(server, hosts);
  return hosts;
}

}  // namespace muster
