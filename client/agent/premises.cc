#include "client/agent/premises.h"

#include <fcntl.h>
#include <malloc.h>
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

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "client/agent/host/network.h"
#include "client/agent/task/frameworks.h"
#include "client/keeper/scratch.h"
#include "proto/limits.h"
#include "proto/shape.h"

namespace muster {
namespace {

// A port, its lock, the keeper's socket and two pipes.
constexpr int kFilesPerSlot = 5;
constexpr int kOtherFiles = 32;

void ReadyProcess() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  // A heap for each of gRPC's threads would cost start-up time and memory.
  mallopt(M_ARENA_MAX, 1);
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

Variables InheritedVariables(const AgentPlan& plan) {
  Variables variables;
  for (const Variable& variable : plan.inherited_env())
    variables[variable.name()] = variable.value();
  for (char** entry = environ; *entry != nullptr; ++entry) {
    variables.insert(
        std::pair<std::string, std::string>(absl::StrSplit(*entry, absl::MaxSplits('=', 1))));
  }
  return variables;
}

// The mask that all the roles set, or else the inherited one.
std::optional<std::string> GpuMask(const AgentPlan& plan, const Variables& inherited) {
  constexpr char kName[] = "CUDA_VISIBLE_DEVICES";
  std::optional<std::string> outer;
  if (inherited.contains(kName)) outer = inherited.at(kName);
  std::set<std::optional<std::string>> masks;
  for (const Program& program : plan.programs()) {
    std::optional<std::string> mask = outer;
    for (const Variable& variable : program.env()) {
      if (variable.name() == kName) mask = variable.value();
    }
    masks.insert(mask);
  }
  return masks.size() == 1 ? *masks.begin() : outer;
}

// Returns the limit as it was.
absl::StatusOr<rlimit> RaiseFileLimit(int needed, int slots, const std::string& host) {
  rlimit original{};
  getrlimit(RLIMIT_NOFILE, &original);
  if (original.rlim_max < static_cast<rlim_t>(needed)) {
    return absl::ResourceExhaustedError(
        absl::StrCat("running ", Plural(slots, "task"), " on ", host, " takes ", needed,
                     " open files, but the limit is ", original.rlim_max,
                     "; raise it to that with 'ulimit -n', or run fewer tasks there"));
  }
  const rlimit raised{.rlim_cur = original.rlim_max, .rlim_max = original.rlim_max};
  setrlimit(RLIMIT_NOFILE, &raised);
  return original;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Premises>> Premises::Take(const AgentPlan& plan) {
  ReadyProcess();
  std::unique_ptr<Premises> premises(new Premises);
  RETURN_IF_ERROR(premises->TakeStock(plan));
  RETURN_IF_ERROR(premises->ChooseSlots(plan));
  RETURN_IF_ERROR(premises->Furnish(plan));
  return premises;
}

absl::Status Premises::TakeStock(const AgentPlan& plan) {
  facts.name = plan.host_name().empty() ? OwnHostName() : plan.host_name();
  facts.binary = OwnBinary();
  facts.inherited = InheritedVariables(plan);
  facts.cpu_count = static_cast<int>(AllowedCpus().size());
  offer.set_name(facts.name);
  if (plan.has_node_rank()) offer.set_node_rank(plan.node_rank());
  offer.set_node_group(plan.node_group());
  if (!plan.iface().empty()) {
    ASSIGN_OR_RETURN(*offer.mutable_host(), PickAddress(InterfaceAddresses(), plan.iface()));
  }

  // An agent that joins without a shape cannot tell what the job asks for.
  const bool unsure = plan.shape().roles().empty();
  std::vector<Gpu> gpus;
  if (unsure || plan.slot_per_gpu() || WantsDevices(plan.shape()) || UsesFramework(plan, "jax")) {
    // nvidia-smi is found as the tasks would find it.
    if (facts.inherited.contains("PATH")) setenv("PATH", facts.inherited["PATH"].c_str(), 1);
    const std::optional<std::string> mask = GpuMask(plan, facts.inherited);
    absl::StatusOr<std::vector<Gpu>> listed = ListGpus(mask ? mask->c_str() : nullptr);
    gpu_fault = listed.status();
    if (listed.ok()) gpus = *std::move(listed);
  }
  facts.gpu_count = devices.emplace(std::move(gpus)).count();
  if (unsure || WantsResources(plan.shape())) *offer.mutable_inventory() = devices->Inventory();
  return absl::OkStatus();
}

absl::Status Premises::ChooseSlots(const AgentPlan& plan) {
  int open_left =
      plan.trim_slots() ? std::max(1, MostTasks(plan.shape(), offer.inventory())) : INT_MAX;
  for (const v1::Slot& slot : plan.slots()) {
    if (!slot.role().empty() || open_left-- > 0) *offer.add_slots() = slot;
  }
  if (!plan.slot_per_gpu()) return absl::OkStatus();
  if (facts.gpu_count == 0) {
    return absl::UnavailableError(absl::StrCat(
        "--per-host gpu finds no GPU on ", facts.name, "; ",
        gpu_fault.ok() ? "check nvidia-smi and CUDA_VISIBLE_DEVICES there" : gpu_fault.message()));
  }
  for (int i = 0; i < facts.gpu_count; ++i) offer.add_slots();
  return absl::OkStatus();
}

absl::Status Premises::Furnish(const AgentPlan& plan) {
  const int count = offer.slots_size();
  const int files = kFilesPerSlot * count + facts.gpu_count + kOtherFiles;
  ASSIGN_OR_RETURN(keeper_settings_.open_files, RaiseFileLimit(files, count, facts.name));
  ASSIGN_OR_RETURN(facts.scratch_root, MakeScratchRoot());
  keeper_settings_.scratch_root = facts.scratch_root;
  // systemd-tmpfiles removes what lies in /tmp for ten days, unless its directory is locked.
  ASSIGN_OR_RETURN(scratch_lock_, OpenFile(facts.scratch_root, O_RDONLY));
  flock(scratch_lock_.get(), LOCK_SH | LOCK_NB);

  // Keepers first, while there is little to copy.
  slots.reserve(count);
  for (int i = 0; i < count; ++i) RETURN_IF_ERROR(slots.emplace_back(keeper_settings_).Staff());
  for (int i = 0; i <= count; ++i) {
    ASSIGN_OR_RETURN(ports.emplace_back(), HeldPort::Reserve(plan.first_port(), plan.last_port()));
  }
  for (int i = 0; i < count; ++i) offer.mutable_slots(i)->set_port(ports[i].port());
  offer.set_master_port(ports.back().port());
  oom.emplace();
  // Once there are threads, the kernel takes milliseconds to grow the descriptor table.
  const Fd highest(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, files - 1));
  return absl::OkStatus();
}

void Premises::Vacate() {
  for (const Slot& slot : slots) {
    if (slot.keeper_pid() != 0) kill(slot.keeper_pid(), SIGKILL);
  }
  ports.clear();
  devices.reset();
  if (!facts.scratch_root.empty()) unlink(facts.ticket_path().c_str());
  for (const Slot& slot : slots) {
    if (slot.keeper_pid() != 0) waitpid(slot.keeper_pid(), nullptr, 0);
  }
  slots.clear();
  if (!facts.scratch_root.empty()) RemoveScratch(std::exchange(facts.scratch_root, ""));
}

std::vector<int> Premises::PortNumbers() const {
  std::vector<int> numbers;
  numbers.reserve(ports.size());
  for (const HeldPort& port : ports) numbers.push_back(port.port());
  return numbers;
}

std::vector<Process> Premises::KillOrphans() const {
  // No task can join the agent's session. A child there, such as the `tee` of
  // `muster join > >(tee log)`, came with the process.
  std::set<pid_t> spared;
  for (const Slot& slot : slots) spared.insert(slot.keeper_pid());
  std::vector<Process> orphans;
  for (const Process& process : Descendants(getpid())) {
    if (spared.contains(process.pid) || spared.contains(process.parent) ||
        process.session == getsid(0)) {
      spared.insert(process.pid);
    } else {
      orphans.push_back(process);
    }
  }
  KillProcesses(orphans);
  for (const Process& orphan : orphans) waitpid(orphan.pid, nullptr, WNOHANG);
  return orphans;
}

}  // namespace muster
