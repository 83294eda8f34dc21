#include "deploy/launch/checkup.h"

#include <algorithm>
#include <csignal>
#include <deque>
#include <functional>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/address.h"
#include "base/console.h"
#include "base/status.h"
#include "base/units.h"
#include "deploy/launch/route.h"
#include "deploy/launch/session.h"
#include "deploy/launch/sockets.h"

namespace muster {
namespace {

// Each host tries the next so many in the list, so the work stays linear.
constexpr int kMostPeersTried = 32;
// For the copy of the binary, and a slow nvidia-smi.
constexpr absl::Duration kExaminationTime = absl::Minutes(3);
constexpr absl::Duration kAnswerTime = absl::Seconds(30);
constexpr absl::Duration kSilentTime = absl::Seconds(5);

// It may also have been reached through ssh or srun.
bool IsHere(const Checkup& host) {
  return host.local || (host.findings && IsLoopback(host.findings->host()));
}

class Doctor {
 public:
  Doctor(const Plan& plan, OwnBinary binary, int port)
      : plan_(plan), spawner_{loop_, children_, plan.launch, std::move(binary)} {
    children_.MakeRoom(plan.hosts.size());
    for (const std::string& host : OwnAddresses()) route_.add_hosts(host);
    route_.set_port(port);
    for (int i = 0; i < std::ssize(plan.hosts); ++i) {
      Patient& patient = patients_.emplace_back();
      patient.result = {.name = plan.hosts[i].name, .local = plan.hosts[i].local};
      patient.session.emplace(spawner_, plan.hosts[i],
                              Session::Hooks{.on_frame = std::bind_front(&Doctor::OnFrame, this, i),
                                             .on_end = std::bind_front(&Doctor::OnEnd, this, i)});
    }
  }

  std::vector<Checkup> Run(absl::Duration patience) {
    AwaitAll([](const Patient& p) { return p.session->stage() != Session::Stage::kConnecting; },
             patience + spawner_.logins.LongestWait(patients_.size()));
    AwaitAll([](const Patient& p) { return p.result.findings.has_value(); }, kExaminationTime);
    AskToTryPeers();
    AwaitAll([](const Patient& p) { return !p.trying; }, kAnswerTime);
    std::vector<Checkup> results;
    for (Patient& patient : patients_) {
      patient.session->HangUp();
      results.push_back(patient.result);
    }
    const auto gone = [](const Patient& patient) { return patient.session->gone(); };
    loop_.RunUntil([&] { return absl::c_all_of(patients_, gone); }, kAnswerTime);
    return results;
  }

 private:
  struct Patient {
    Checkup result;
    std::optional<Session> session;
    absl::Time asked_at;
    bool trying = false;
  };

  // Gives up on those that are not `ready` in time.
  void AwaitAll(const std::function<bool(const Patient&)>& ready, absl::Duration limit) {
    const auto settled = [&](const Patient& patient) {
      return patient.session->stage() == Session::Stage::kOver || ready(patient);
    };
    const EventLoop::Subscription notice = loop_.After(kSilentTime, [&] {
      std::vector<std::string> names;
      for (const Patient& patient : patients_) {
        if (!settled(patient)) names.push_back(patient.result.name);
      }
      if (!names.empty()) Say(absl::StrCat("waiting for ", ListHostNames(names)));
    });
    loop_.RunUntil([&] { return absl::c_all_of(patients_, settled); }, limit);
    for (Patient& patient : patients_) {
      if (settled(patient)) continue;
      patient.session->Cancel();
      patient.result.findings.reset();
      patient.result.error =
          absl::StrCat("no answer within ", HumanDuration(limit),
                       "; see where 'ssh -v' stops, and that no start-up file reads stdin");
    }
  }

  void OnFrame(int index, FrameKind kind, const std::string& payload) {
    Patient& patient = patients_[index];
    Checkup& result = patient.result;
    if (kind == FrameKind::kHello) {
      Orders orders;
      *orders.mutable_plan() = plan_.MakeAgentPlan(index);
      *orders.mutable_route() = route_;
      orders.set_examine(true);
      result.logged_in = true;
      patient.asked_at = absl::Now();
      patient.session->Send(FrameKind::kOrders, orders.SerializeAsString());
    } else if (int64_t micros = 0;
               kind == FrameKind::kClock && absl::SimpleAtoi(payload, &micros)) {
      // It read its clock at some time between the question and the answer.
      const absl::Time theirs = absl::FromUnixMicros(micros);
      result.clock_skew = theirs - std::max(patient.asked_at, std::min(theirs, absl::Now()));
    } else if (kind == FrameKind::kFindings) {
      result.findings.emplace().ParseFromString(payload);
    } else if (Peers closed; kind == FrameKind::kPeers && closed.ParseFromString(payload)) {
      patient.trying = false;
      for (const int peer : result.tried) {
        if (absl::c_linear_search(closed.addresses(), Address(peer)))
          result.unreached.push_back(peer);
      }
    }
  }

  void OnEnd(int index, const Session::End& end) {
    Checkup& result = patients_[index].result;
    result.findings.reset();
    result.error = end.error;
    result.logged_in = end.stage != Session::Stage::kConnecting;
  }

  // Empty if it has no open port.
  std::string Address(int index) const {
    const std::optional<Findings>& findings = patients_[index].result.findings;
    return findings && findings->port() != 0 ? JoinHostPort(findings->host(), findings->port())
                                             : "";
  }

  // As in a job, this host advertises the address by which the others know it.
  void NameLocalHosts() {
    const auto other = absl::c_find_if(patients_, [](const Patient& p) {
      return !IsHere(p.result) && p.result.findings && !p.result.findings->server_host().empty();
    });
    if (other == patients_.end() || !plan_.common.iface().empty()) return;
    for (Patient& patient : patients_) {
      std::optional<Findings>& findings = patient.result.findings;
      if (findings && IsHere(patient.result))
        findings->set_host(other->result.findings->server_host());
    }
  }

  void AskToTryPeers() {
    NameLocalHosts();
    const int count = static_cast<int>(patients_.size());
    for (int i = 0; i < count; ++i) {
      Patient& patient = patients_[i];
      if (!patient.result.findings) continue;
      Peers peers;
      for (int step = 1; step < count && peers.addresses_size() < kMostPeersTried; ++step) {
        const int peer = (i + step) % count;
        if (Address(peer).empty()) continue;
        peers.add_addresses(Address(peer));
        patient.result.tried.push_back(peer);
      }
      patient.trying = true;
      patient.session->Send(FrameKind::kPeers, peers.SerializeAsString());
    }
  }

  const Plan& plan_;
  EventLoop loop_;
  Children children_{loop_};
  Spawner spawner_;
  ServerRoute route_;
  std::deque<Patient> patients_;
};

}  // namespace

std::string ListHostNames(std::vector<std::string> names) {
  constexpr size_t kMostNamesListed = 8;
  const size_t more = names.size() - std::min(names.size(), kMostNamesListed);
  names.resize(names.size() - more);
  return absl::StrCat(absl::StrJoin(names, ", "),
                      more > 0 ? absl::StrCat(" and ", more, " more") : "");
}

absl::StatusOr<std::vector<Checkup>> CheckHosts(const Plan& plan, absl::Duration patience) {
  signal(SIGPIPE, SIG_IGN);
  RETURN_IF_ERROR(Children::CheckRoom(plan.hosts.size()));
  ASSIGN_OR_RETURN(OwnBinary binary, DescribeOwnBinary());
  // Stands in for a job's server. The kernel answers, so nothing need accept.
  ASSIGN_OR_RETURN(const Fd server, ListenOnPort(0));
  return Doctor(plan, std::move(binary), BoundPort(server)).Run(patience);
}

}  // namespace muster
