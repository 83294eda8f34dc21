#include "client/agent/host/host_resources.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <set>
#include <utility>

#include "base/diagnostics.h"
#include "base/getenv.h"
#include "base/process.h"
#include "base/signal_reader.h"
#include "base/status.h"
#include "base/text.h"
#include "base/user.h"
#include "client/agent/host/cgroup.h"
#include "client/agent/host/inherited_variables.h"
#include "client/agent/host/network.h"
#include "client/agent/task/frameworks.h"
#include "client/keeper/agent_files.h"
#include "client/keeper/leftovers.h"
#include "client/keeper/scratch.h"
#include "client/keeper/traced_calls.h"
#include "client/signal_policy.h"
#include "proto/policy.h"
#include "proto/shape.h"

namespace muster {
namespace {

// A slot takes a port, its lock, the keeper's socket and two pipes.
constexpr int kFilesPerSlot = 5;
constexpr int kFilesPerGpu = 2;
constexpr int kOtherFiles = 32;
// An agent that has not connected yet cannot hear of its job's end, so it waits no longer than
// this.
constexpr absl::Duration kLongestScratchWait = absl::Minutes(1);

void SetUpAgentProcess() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

std::string OwnHostName() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return Printable(name.data());
}

std::string OwnBinary() {
  std::array<char, PATH_MAX> path{};
  return readlink("/proc/self/exe", path.data(), path.size() - 1) > 0 ? path.data() : "muster";
}

GpuLocks::Owner GpuLockOwner(const AgentPlan& plan) {
  GpuLocks::Owner owner = {.job = plan.job(), .user = OwnUserName(), .job_name = plan.job_name()};
  for (const char* name : {"MUSTER_JOB", "MUSTER_JOB_NAME"}) {
    if (!GetEnv(name).empty()) owner.enclosing_job.push_back(GetEnv(name));
  }
  return owner;
}

// systemd-tmpfiles removes what lies in /tmp for ten days, unless its directory is locked.
absl::StatusOr<std::string> MakeLockedScratchRoot() {
  ASSIGN_OR_RETURN(std::string root, MakeScratchRoot());
  // The descriptor stays open until the process exits: closing it frees the removed directory's
  // blocks, which can take milliseconds that nobody should wait for.
  ASSIGN_OR_RETURN(Fd lock, OpenFile(root, O_RDONLY));
  flock(lock.Release(), LOCK_SH | LOCK_NB);
  return root;
}

// Returns the soft limit as it was.
absl::StatusOr<rlim_t> RaiseFileLimit(int needed, int slots, const std::string& host) {
  const rlimit original = OpenFileLimit();
  if (original.rlim_max < static_cast<rlim_t>(needed)) {
    return absl::ResourceExhaustedError(
        absl::StrCat("running ", Plural(slots, "task"), " on ", host, " takes ", needed,
                     " open files, but the limit is ", original.rlim_max,
                     "; raise it to that with 'ulimit -n', or run fewer tasks there"));
  }
  RaiseOpenFileLimit();
  return original.rlim_cur;
}

}  // namespace

absl::StatusOr<std::unique_ptr<HostResources>> HostResources::Acquire(
    const AgentPlan& plan, const std::function<void(const std::string&)>& on_notice) {
  SetUpAgentProcess();
  MarkAsAgent(plan.job());
  std::unique_ptr<HostResources> host(new HostResources);
  RETURN_IF_ERROR(host->Survey(plan));
  RETURN_IF_ERROR(host->ChooseSlots(plan));
  RETURN_IF_ERROR(host->MakeScratch(plan, on_notice));
  RETURN_IF_ERROR(host->Reserve(plan));
  return host;
}

HostResources::~HostResources() { LOG_IF_ERROR(Release()); }

absl::Status HostResources::Survey(const AgentPlan& plan) {
  facts.name = plan.host_name().empty() ? OwnHostName() : plan.host_name();
  SetDiagnosticsSource("agent " + facts.name);
  facts.binary = OwnBinary();
  facts.binary_is_cached = IsCachedBinary(facts.binary);
  facts.inherited = InheritedVariables(plan, OwnVariables(), InterfaceAddresses, notices);
  facts.cpu_count = static_cast<int>(AllowedCpus().size());
  facts.cpu_quota = CgroupCpuQuota();
  offer.set_name(facts.name);
  if (plan.has_node_rank()) offer.set_node_rank(plan.node_rank());
  offer.set_node_group(plan.node_group());
  if (!plan.iface().empty()) {
    ASSIGN_OR_RETURN(*offer.mutable_host(), PickAddress(InterfaceAddresses(), plan.iface()));
  }

  // An agent that joins without a shape cannot tell what the job asks for.
  const bool shape_unknown = plan.shape().roles().empty();
  if (shape_unknown || plan.slot_per_gpu() || WantsDevices(plan.shape()) || NeedsGpuCount(plan)) {
    // nvidia-smi is found as the tasks would find it.
    if (facts.inherited.contains("PATH")) setenv("PATH", facts.inherited["PATH"].c_str(), 1);
    const std::optional<std::string> mask = GpuMask(plan, facts.inherited);
    absl::StatusOr<std::vector<Gpu>> listed = ListGpus(mask ? mask->c_str() : nullptr);
    gpu_error_ = listed.status();
    if (listed.ok() && !listed->empty()) devices = Devices(*std::move(listed), GpuLockOwner(plan));
  }
  if (gpu_error_.ok() && devices.count() == 0 &&
      (plan.slot_per_gpu() || WantsDevices(plan.shape()))) {
    gpu_error_ = CheckForUnlistedGpus();
  }
  if (!gpu_error_.ok()) notices.push_back(absl::StrCat("offers no GPU: ", gpu_error_.message()));
  facts.gpu_mask_entries = devices.MaskEntries();
  facts.gpu_count = devices.count();
  if (WaitsForFree(plan.policy())) {
    devices.all_gpus_or_none = plan.slot_per_gpu();
    // A job within a task would wait for ever for that task's own CPUs.
    devices.waits_for_cpus = GetEnv("MUSTER_ATTEMPT").empty() &&
                             std::ranges::any_of(plan.shape().roles(), [](const v1::Role& role) {
                               return role.resources().cpus() > 0;
                             });
  }
  if (shape_unknown || WantsResources(plan.shape()) || devices.all_gpus_or_none) {
    *offer.mutable_inventory() = devices.Inventory();
  }
  return absl::OkStatus();
}

absl::Status HostResources::ChooseSlots(const AgentPlan& plan) {
  int open_left =
      plan.trim_slots() ? std::max(1, MostTasks(plan.shape(), offer.inventory())) : INT_MAX;
  for (const v1::Slot& slot : plan.slots()) {
    if (!slot.role().empty() || open_left-- > 0) *offer.add_slots() = slot;
  }
  if (!plan.slot_per_gpu()) return absl::OkStatus();
  if (facts.gpu_count == 0) {
    return absl::UnavailableError(
        absl::StrCat("--per-host gpu finds no GPU on ", facts.name, "; ",
                     gpu_error_.ok() ? "check nvidia-smi and CUDA_VISIBLE_DEVICES there"
                                     : gpu_error_.message()));
  }
  for (int i = 0; i < facts.gpu_count; ++i) offer.add_slots();
  takes_all_gpus = !WantsDevices(plan.shape()) && !devices.all_gpus_or_none;
  return CheckAllGpus();
}

absl::Status HostResources::CheckAllGpus() {
  absl::Status held = takes_all_gpus ? devices.HoldAllGpus() : absl::OkStatus();
  if (held.ok()) return held;
  return absl::UnavailableError(absl::StrCat("--per-host gpu needs every GPU of ", facts.name,
                                             ", but ", held.message(),
                                             "; wait with --wait-free 1h, take free GPUs with "
                                             "--gpus 1, or choose some with CUDA_VISIBLE_DEVICES"));
}

absl::Status HostResources::MakeScratch(const AgentPlan& plan,
                                        const std::function<void(const std::string&)>& on_notice) {
  const absl::Duration register_timeout =
      absl::Seconds(WithDefaults(plan.policy()).register_timeout_s());
  const FileWait wait = {.path = PreferredScratchParent(),
                         .timeout = std::min(register_timeout, kLongestScratchWait),
                         .on_hang = [&](const std::string& hang) {
                           if (on_notice) on_notice(absl::StrCat("on ", facts.name, ", ", hang));
                         }};
  ASSIGN_OR_RETURN(facts.scratch_root, RunFileWork<std::string>(wait, MakeLockedScratchRoot));
  return absl::OkStatus();
}

absl::Status HostResources::Reserve(const AgentPlan& plan) {
  const int count = offer.slots_size();
  const int locks = kFilesPerGpu * facts.gpu_count + offer.inventory().cpus_size() +
                    offer.inventory().busy_cpus_size();
  const int files = kFilesPerSlot * count + locks + kOtherFiles;
  ASSIGN_OR_RETURN(keeper_settings_.open_files, RaiseFileLimit(files, count, facts.name));
  keeper_settings_.scratch_root = facts.scratch_root;

  // The keepers come first, while there is little for fork() to copy.
  for (int i = 0; i < count; ++i) {
    ASSIGN_OR_RETURN(Keeper keeper, ForkKeeper(keeper_settings_));
    VLOG(1) << "forked the keeper of slot " << i << " as pid " << keeper.pid;
    keepers.push_back(std::move(keeper));
  }
  for (int i = 0; i <= count; ++i) {
    ASSIGN_OR_RETURN(ports.emplace_back(), HeldPort::Reserve(plan.first_port(), plan.last_port()));
  }
  for (int i = 0; i < count; ++i) offer.mutable_slots(i)->set_port(ports[i].port());
  offer.set_master_port(ports.back().port());
  // Once there are threads, the kernel takes milliseconds to grow the descriptor table.
  const Fd highest(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, files - 1));
  return absl::OkStatus();
}

absl::Status HostResources::Release() {
  // All keepers are killed before any is awaited, so that they exit side by side.
  std::vector<pid_t> killed;
  for (const Keeper& keeper : keepers) {
    if (keeper.pid == 0) continue;
    SendSignal(keeper.pid, SIGKILL, "the idle keeper is no longer needed");
    // Its process group holds the interpreter that waits under --warm.
    kill(-keeper.pid, SIGKILL);
    killed.push_back(keeper.pid);
  }
  keepers.clear();
  ports.clear();
  devices = Devices();
  if (facts.scratch_root.empty()) return absl::OkStatus();
  const FileWait wait = {.path = std::exchange(facts.scratch_root, ""),
                         .timeout = kHungAfter,
                         .stop_signals = HeededStopSignals(IsIgnored)};
  const absl::Status removed = RunFileWork(wait, [killed, root = wait.path, queue = file_queue_] {
    // A keeper that was removing its last task's directory may not die until that answers.
    for (const pid_t keeper : killed) {
      ReapChild(keeper, nullptr, 0);
      while (ReapChild(-keeper, nullptr, 0) > 0) continue;
    }
    (*queue)->Drain();
    RemoveScratch(root);
    return absl::OkStatus();
  });
  return Annotate(removed, absl::StrCat("a scratch directory is left on ", facts.name));
}

void HostResources::ProvideFiles(AgentFiles files) {
  (*file_queue_)->Post([files = std::move(files)] { LOG_IF_ERROR(RestoreAgentFiles(files)); });
}

void HostResources::RemoveTaskScratch(std::string path) {
  (*file_queue_)->Post([path = std::move(path)] { RemoveScratch(path); });
}

void HostResources::EndKeeper(int slot) {
  Keeper& keeper = keepers[slot];
  // A keeper whose socket has closed is exiting already.
  if (keeper.socket.open()) SendSignal(keeper.pid, SIGKILL, "the idle keeper is being replaced");
  if (keeper.pid != 0) ReapChild(keeper.pid, nullptr, 0);
  keeper.pid = 0;
  keeper.socket = MessageSocket();
}

absl::Status HostResources::ReplaceKeeper(int slot) {
  EndKeeper(slot);
  ASSIGN_OR_RETURN(keepers[slot], ExecKeeper(keeper_settings_));
  VLOG(1) << "started a new keeper for slot " << slot << " as pid " << keepers[slot].pid;
  return absl::OkStatus();
}

std::vector<int> HostResources::RenewPorts(const AgentPlan& plan) {
  std::vector<int> numbers;
  for (HeldPort& port : ports) {
    // If no port is free, the next task tries its luck with the old one.
    LOG_IF_ERROR(port.Renew(plan.first_port(), plan.last_port()));
    numbers.push_back(port.port());
  }
  return numbers;
}

void HostResources::SetAdvertisedAddress(const std::string& address) {
  if (address == advertised_address_) return;
  advertised_address_ = address;
  facts.interface = InterfaceWith(address);
}

std::vector<Process> HostResources::KillOrphans() const {
  // No task can join the agent's session. A child there, such as the `tee` of
  // `muster join > >(tee log)`, came with the process.
  std::set<pid_t> spared;
  for (const Keeper& keeper : keepers) spared.insert(keeper.pid);
  std::vector<Process> orphans;
  for (const Process& process : Descendants(getpid())) {
    if (spared.contains(process.pid) || spared.contains(process.parent) ||
        process.session == getsid(0)) {
      spared.insert(process.pid);
    } else {
      orphans.push_back(process);
    }
  }
  KillProcesses(orphans, "its keeper was lost");
  for (const Process& orphan : orphans) ReapChild(orphan.pid, nullptr, WNOHANG);
  return orphans;
}

}  // namespace muster
