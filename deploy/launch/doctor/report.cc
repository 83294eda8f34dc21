#include "deploy/launch/doctor/report.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "base/address.h"
#include "base/text.h"
#include "base/units.h"
#include "client/report/table.h"
#include "deploy/launch/route/peer_endpoint.h"

namespace muster {
namespace {

constexpr int64_t kUsualOpenFiles = 1024;
constexpr absl::Duration kTolerableSkew = absl::Seconds(1);

class DoctorReportBuilder {
 public:
  DoctorReportBuilder(const std::vector<HostResult>& hosts, bool needs_ephemeral_ports)
      : hosts_(hosts),
        needs_ephemeral_ports_(needs_ephemeral_ports),
        tries_(hosts.size()),
        failures_(hosts.size()),
        ephemeral_closed_(hosts.size()),
        address_collides_(hosts.size()) {
    std::map<std::string, size_t> advertisers;
    for (size_t i = 0; i < hosts.size(); ++i) {
      if (!hosts[i].findings) continue;
      const PeerEndpoint& endpoint = hosts[i].findings->endpoint();
      const size_t first = advertisers.try_emplace(endpoint.host(), i).first->second;
      if (AddressesCollide(hosts[first].findings->endpoint(), endpoint)) {
        address_collides_[first] = true;
        address_collides_[i] = true;
      }
    }
    for (const HostResult& host : hosts) {
      for (const int peer : host.tried) ++tries_[peer];
      for (const int peer : host.unreached) ++failures_[peer];
      for (const int peer : host.unreached_ephemeral) ephemeral_closed_[peer] = true;
      if (host.findings) most_gpus_ = std::max(most_gpus_, host.findings->gpus_size());
    }
  }

  DoctorReport Run(const Style& style) {
    Table table({"HOST", "LOGIN", "ADDRESS", "SERVER", "PEERS", "DIRECTORY", "COMMAND", "FILES",
                 "MEMLOCK", "CLOCK", "GPUS"});
    for (current_ = 0; current_ < hosts_.size(); ++current_) table.Add(Row());
    DoctorReport report = {.text = table.Format(style) + "\n"};
    std::stable_partition(problems_.begin(), problems_.end(),
                          [](auto& r) { return r.tone == Tone::kBad; });
    for (const Problem& problem : problems_) {
      const bool fault = problem.tone == Tone::kBad;
      report.has_fault |= fault;
      absl::StrAppend(&report.text, style.Paint(problem.tone, fault ? "fault" : "warning"), ": ",
                      OneLine(ListSome(problem.hosts, kMaxHostsListed)), ": ", problem.text, "\n");
    }
    if (report.has_fault) return report;
    absl::StrAppend(&report.text, Plural(std::ssize(hosts_), "host"), " ready\n");
    return report;
  }

 private:
  struct Problem {
    Tone tone;
    std::string text;
    std::vector<std::string> hosts;
  };

  // Returns the cell, and records the problem for the current host.
  Cell AddProblem(Tone tone, std::string cell, const std::string& text) {
    auto same = absl::c_find_if(problems_, [&](const Problem& r) { return r.text == text; });
    if (same == problems_.end()) same = problems_.insert(same, {tone, text});
    same->hosts.push_back(hosts_[current_].name);
    return {std::move(cell), tone};
  }
  Cell Fault(std::string cell, const std::string& text) {
    return AddProblem(Tone::kBad, std::move(cell), text);
  }
  Cell Warn(std::string cell, const std::string& text) {
    return AddProblem(Tone::kWarning, std::move(cell), text);
  }

  std::vector<Cell> Row() {
    const HostResult& host = hosts_[current_];
    if (!host.findings) {
      const Cell login = Fault(host.logged_in ? "no agent" : "failed", host.error);
      return {host.name, login, "", "", "", "", "", "", "", "", ""};
    }
    const HostFindings& found = *host.findings;
    return {host.name,
            host.local ? "local" : "ok",
            Address(found),
            Server(host, found),
            PeersCell(host, found),
            Directory(found),
            Command(found),
            Files(found),
            LockedMemory(found),
            Clock(host),
            Gpus(found)};
  }

  Cell Address(const HostFindings& found) {
    const std::string& address = found.endpoint().host();
    if (address_collides_[current_]) {
      return Fault(address, absl::StrCat("each advertises ", address, "; ", kNatAdvice));
    }
    if (found.network_error().empty()) return address;
    return Fault("none", found.network_error() + "; check --iface and --port-range");
  }

  Cell Server(const HostResult& host, const HostFindings& found) {
    if (host.local) return "local";
    if (!found.tunnelled()) return "direct";
    return Warn("tunnel",
                "cannot connect back to the launcher's host, so a job would depend on its ssh "
                "connection; to avoid that, launch from a host of the cluster");
  }

  bool IsUnreachable(size_t host) const {
    return failures_[host] > 0 && failures_[host] == tries_[host];
  }

  Cell PeersCell(const HostResult& host, const HostFindings& found) {
    const PeerEndpoint& endpoint = found.endpoint();
    const std::string step = "; " + EphemeralPortAdvice(endpoint);
    // The fault is named with the address.
    if (address_collides_[current_]) return "";
    if (IsUnreachable(current_)) {
      return Fault("closed", absl::StrCat("no other host reaches it at ",
                                          JoinHostPort(endpoint.host(), found.task_port()),
                                          host.behind_nat ? absl::StrCat("; ", kNatAdvice) : step));
    }
    if (ephemeral_closed_[current_]) {
      return AddProblem(needs_ephemeral_ports_ ? Tone::kBad : Tone::kWarning, "range only",
                        "only the ports of --port-range are open" + step);
    }
    if (host.tried.empty()) return "";
    std::vector<std::string> names;
    for (const int peer : host.unreached) {
      if (!IsUnreachable(peer) && !address_collides_[peer]) names.push_back(hosts_[peer].name);
    }
    std::string cell =
        absl::StrCat(host.tried.size() - host.unreached.size(), "/", host.tried.size());
    if (names.empty()) return cell;
    return Fault(cell,
                 absl::StrCat("cannot reach ", OneLine(ListSome(names, kMaxHostsListed)), step));
  }

  Cell Directory(const HostFindings& found) {
    if (found.directory_error().empty()) return "ok";
    return Fault("missing", found.directory_error() + "; copy it there, or pass --cwd");
  }

  Cell Command(const HostFindings& found) {
    if (found.command_error().empty() && !found.script_error().empty()) {
      return Fault("no script", found.script_error() + "; copy it there, or pass --cwd");
    }
    if (found.command_error().empty()) return found.has_command() ? "ok" : "";
    return Fault("missing",
                 found.command_error() + "; install it there, or set the PATH with --init");
  }

  Cell Files(const HostFindings& found) {
    if (found.open_files() < 0) return "unlimited";
    std::string cell = absl::StrCat(found.open_files());
    if (found.open_files() >= kUsualOpenFiles) return cell;
    return Warn(cell, "tasks may open few files; raise nofile in /etc/security/limits.conf");
  }

  Cell LockedMemory(const HostFindings& found) {
    if (found.locked_memory() < 0) return "unlimited";
    std::string cell = HumanBytes(found.locked_memory());
    if (!found.has_infiniband()) return cell;
    return Warn(cell,
                "InfiniBand needs locked memory; set memlock to unlimited in "
                "/etc/security/limits.conf");
  }

  Cell Clock(const HostResult& host) {
    const absl::Duration skew = absl::AbsDuration(host.clock_skew);
    if (skew <= kTolerableSkew) return "ok";
    return Warn(absl::StrCat(skew == host.clock_skew ? "+" : "-", HumanDuration(skew)),
                "its clock differs from this host's, so the times in logs would mislead; run NTP");
  }

  Cell Gpus(const HostFindings& found) {
    if (!found.gpu_error().empty()) {
      return Fault("error", found.gpu_error() + "; run nvidia-smi there, and check the driver");
    }
    if (most_gpus_ == 0) return "none";
    std::string cell = absl::StrCat(found.gpus_size());
    if (!found.gpus().empty()) absl::StrAppend(&cell, " x ", found.gpus(0));
    if (found.busy_gpus() > 0) {
      return Warn(absl::StrCat(cell, ", ", found.busy_gpus(), " busy"),
                  "GPUs are in use; ask for free ones with --gpus");
    }
    if (found.gpus_size() == most_gpus_) return cell;
    return Warn(cell,
                absl::StrCat("has fewer GPUs than the ", most_gpus_,
                             " of other hosts; check nvidia-smi there, or use --per-host gpu"));
  }

  const std::vector<HostResult>& hosts_;
  const bool needs_ephemeral_ports_;
  // For each host: how many others tried its port, and how many of them failed.
  std::vector<int> tries_;
  std::vector<int> failures_;
  // For each host: whether another reached its task's port but not its ephemeral one, and whether
  // another has the same address.
  std::vector<bool> ephemeral_closed_;
  std::vector<bool> address_collides_;
  int most_gpus_ = 0;
  // The index of the host whose row is being made.
  size_t current_ = 0;
  std::vector<Problem> problems_;
};

}  // namespace

DoctorReport MakeDoctorReport(const std::vector<HostResult>& hosts, const Style& style,
                              const std::vector<std::string>& frameworks) {
  // TensorFlow's servers listen on their tasks' ports.
  const bool needs_ephemeral_ports = absl::c_any_of(
      frameworks, [](const std::string& name) { return name != "tf" && name != "no-mpi"; });
  return DoctorReportBuilder(hosts, needs_ephemeral_ports).Run(style);
}

}  // namespace muster
