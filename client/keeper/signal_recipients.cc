#include "client/keeper/signal_recipients.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/keeper/kernel_files.h"
#include "client/watch/known_frames.h"

namespace muster {
namespace {

constexpr auto kShellPrograms = std::to_array<absl::string_view>(
    {"bash", "sh", "dash", "ash", "zsh", "ksh", "ksh93", "mksh", "tcsh", "fish", "busybox"});
// These handle signals only in order to forward them. Some forward to a whole process group, or to
// a shell that then dies, so they are passed over. torchrun renames itself to pt_elastic.
constexpr auto kForwardingWrappers =
    std::to_array<absl::string_view>({"uv",
                                      "uvx",
                                      "conda",
                                      "mamba",
                                      "micromamba",
                                      "pixi",
                                      "poetry",
                                      "pdm",
                                      "hatch",
                                      "time",
                                      "timeout",
                                      "tini",
                                      "dumb-init",
                                      "torchrun",
                                      "pt_elastic",
                                      "torch.distributed.run",
                                      "torch.distributed.launch",
                                      "accelerate",
                                      "deepspeed",
                                      "deepspeed.launcher.launch"});
// PyTorch gives a DataLoader's workers this name. They handle SIGTERM only in order to die of it.
constexpr absl::string_view kLoaderWorkerName = "pt_data_worker";

std::string ProcPath(pid_t pid, absl::string_view name) {
  return absl::StrCat("/proc/", pid, "/", name);
}

// Returns an empty string if the process is gone.
std::string ProcLink(pid_t pid, absl::string_view name) {
  std::array<char, PATH_MAX> target{};
  const ssize_t size = readlink(ProcPath(pid, name).c_str(), target.data(), target.size());
  return {target.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

absl::string_view LastPathPart(absl::string_view path) { return path.substr(path.rfind('/') + 1); }

// What /proc tells of one process's way with signals.
class SignalFacts {
 public:
  explicit SignalFacts(const Process& process)
      : process_(process),
        program_(ProcLink(process.pid, "exe")),
        status_(ReadKernelFile(ProcPath(process.pid, "status"))),
        sleeps_in_(ReadKernelFile(ProcPath(process.pid, "wchan"))) {}

  const std::string& program() const { return program_; }
  bool IsShell() const { return absl::c_linear_search(kShellPrograms, LastPathPart(program_)); }
  bool WaitsForChild() const { return sleeps_in_ == "do_wait"; }
  // A shell without job control starts its background jobs so.
  bool IsBackgroundJob() const { return InMask("SigIgn:", SIGQUIT); }
  bool Ignores(int signal) const { return InMask("SigIgn:", signal); }

  // A program may also block a signal and wait for it. During that wait it is shown as unblocked.
  bool Handles(int signal) const {
    return InMask("SigCgt:", signal) || InMask("SigBlk:", signal) ||
           absl::StrContains(sleeps_in_, "sigtimedwait");
  }
  // Shells catch SIGINT whether or not their script has a trap for it.
  bool MayTrap(int signal) const { return signal != SIGINT && InMask("SigCgt:", signal); }
  // With a trap on EXIT, bash catches every fatal signal, and dies of it after running that trap.
  bool SurelyTraps(int signal) const { return MayTrap(signal) && !InMask("SigCgt:", SIGSYS); }

  bool IsForwardingWrapper() const {
    const auto is_listed = [](absl::string_view name) {
      return absl::c_linear_search(kForwardingWrappers, LastPathPart(name));
    };
    if (is_listed(process_.name)) return true;
    // Python has a script's name only if its own path is in the script's #! line.
    const std::vector<std::string> words = PythonWords();
    for (size_t i = 1; i < words.size(); ++i) {
      if (!absl::StartsWith(words[i], "-")) return is_listed(words[i]);
    }
    return false;
  }
  bool WasSpawnedByMultiprocessing() const {
    return absl::c_linear_search(PythonWords(), "--multiprocessing-fork");
  }
  // multiprocessing's resource tracker blocks the stop signals while it starts, as if it handled
  // them. It then ignores them, and lives for as long as its parent does.
  bool IsResourceTracker() const {
    return absl::c_any_of(PythonWords(), [](const std::string& word) {
      return absl::StartsWith(word, "from multiprocessing.resource_tracker import main");
    });
  }

  // Whether it is a Python that runs its parent's script, by a fork or through multiprocessing.
  bool RunsScriptOf(const SignalFacts& parent) const {
    const std::vector<std::string> words = PythonWords();
    return WasSpawnedByMultiprocessing() || (!words.empty() && words == parent.PythonWords());
  }

 private:
  bool InMask(absl::string_view name, int signal) const {
    const size_t at = status_.find(absl::StrCat("\n", name));
    if (at == std::string::npos) return false;
    const uint64_t mask = std::strtoull(&status_[at + 1 + name.size()], nullptr, 16);
    return (mask >> (signal - 1) & 1) != 0;
  }

  // A command line is read from the process's memory, which could block while it waits for a disk.
  std::vector<std::string> PythonWords() const {
    if (!absl::StartsWith(process_.name, "python") || process_.state == 'D') return {};
    return absl::StrSplit(ReadKernelFile(ProcPath(process_.pid, "cmdline")), '\0');
  }

  const Process& process_;
  const std::string program_;
  const std::string status_;
  const std::string sleeps_in_;
};

class RecipientSearch {
 public:
  RecipientSearch(const std::vector<Process>& tree, int signal, SignalPurpose purpose)
      : signal_(signal), purpose_(purpose) {
    for (const Process& process : tree) {
      if (process.state != 'Z') children_[process.parent].push_back(&process);
    }
  }

  SignalRecipients From(const Process& command) && {
    commands_input_ = ProcLink(command.pid, "fd/0");
    Visit(command, /*only_program=*/"");
    for (const SignalRecipients::Program& program : found_.programs) NoteOutputs(program.pid);
    const std::set<pid_t> filters = FindFilters();
    std::erase_if(found_.programs,
                  [&](const auto& program) { return filters.contains(program.pid); });
    return std::move(found_);
  }

 private:
  void NoteOutputs(pid_t pid) {
    outputs_.insert(ProcLink(pid, "fd/1"));
    outputs_.insert(ProcLink(pid, "fd/2"));
  }

  // Returns the processes through which a program's output flows. In `cat data | python train.py |
  // python filter.py`, only the last is one.
  std::set<pid_t> FindFilters() {
    std::set<pid_t> filters;
    for (bool grew = true; grew;) {
      grew = false;
      for (const auto& [pid, input] : piped_inputs_) {
        if (!outputs_.contains(input) || !filters.insert(pid).second) continue;
        NoteOutputs(pid);
        grew = true;
      }
    }
    return filters;
  }

  // These return whether they have found a program. Unless `only_program` is empty, no other
  // executable counts as one.
  bool Visit(const Process& process, const std::string& only_program) {
    if (process.name == kLoaderWorkerName) return false;
    const std::string input = ProcLink(process.pid, "fd/0");
    if (absl::StartsWith(input, "pipe:") && input != commands_input_) {
      found_.servants.push_back(process.pid);
      piped_inputs_[process.pid] = input;
    }
    const SignalFacts facts(process);
    if (facts.IsResourceTracker()) return false;
    if (facts.IsShell()) return VisitShell(process, facts, only_program);
    if (children_.contains(process.pid) && facts.IsForwardingWrapper()) {
      if (!VisitEach(ChildrenOf(process), only_program)) return false;
      found_.servants.push_back(process.pid);
      NoteOutputs(process.pid);
      return true;
    }
    return VisitProgram(process, facts, only_program);
  }

  bool VisitEach(const std::vector<const Process*>& processes, const std::string& only_program) {
    bool found = false;
    for (const Process* process : processes) found |= Visit(*process, only_program);
    return found;
  }

  bool VisitShell(const Process& shell, const SignalFacts& facts, const std::string& only_program) {
    // A stop reaches the shell after its programs, but a relayed signal has no second round.
    const bool relays_to_trap =
        purpose_ == SignalPurpose::kRelay && only_program.empty() && facts.SurelyTraps(signal_);
    if (!relays_to_trap && VisitEach(ChildrenOf(shell), only_program)) {
      found_.shells.push_back(shell.pid);
      return true;
    }
    if (!only_program.empty() || !facts.MayTrap(signal_)) return false;
    // A script that sets a trap and starts a job in the background tells that job itself. But a
    // shell runs no trap until its foreground command has ended.
    std::vector<const Process*> foreground = ChildrenOf(shell);
    const size_t background = std::erase_if(
        foreground, [](const Process* child) { return SignalFacts(*child).IsBackgroundJob(); });
    if (background == 0 && !relays_to_trap) return false;
    found_.programs.push_back({shell.pid, signal_});
    if (relays_to_trap && VisitEach(foreground, only_program)) return true;
    for (const Process* child : foreground) found_.programs.push_back({child->pid, signal_});
    return true;
  }

  bool VisitProgram(const Process& process, const SignalFacts& facts,
                    const std::string& only_program) {
    const bool needs_sigterm = purpose_ == SignalPurpose::kStop && signal_ == SIGINT &&
                               facts.IsBackgroundJob() && facts.Ignores(SIGINT);
    const int signal = needs_sigterm ? SIGTERM : signal_;
    if (!facts.Handles(signal)) {
      // It may be a launcher: a program that only waits, or one that starts copies of itself.
      const bool waits = facts.WaitsForChild();
      if (!VisitEach(ChildrenOf(process), waits ? only_program : facts.program())) return false;
      (waits ? found_.shells : found_.servants).push_back(process.pid);
      return true;
    }
    if (!only_program.empty() && facts.program() != only_program) return false;
    found_.programs.push_back({process.pid, signal});
    // Every Python handles SIGINT. One that has called torch.multiprocessing.spawn() does so by
    // waiting for its children, as if a terminal had interrupted them too.
    const bool expects_terminal = signal == SIGINT && !facts.Handles(SIGTERM);
    for (const Process* child : ChildrenOf(process)) {
      const SignalFacts child_facts(*child);
      // A script that sets its handler and then starts its ranks has the same handler as they do,
      // which forwards nothing.
      const bool is_rank = child_facts.RunsScriptOf(facts) && HasJoinedPeers(child->pid) &&
                           !HasJoinedPeers(process.pid);
      if (is_rank || (expects_terminal && child_facts.WasSpawnedByMultiprocessing())) {
        Visit(*child, facts.program());
      }
    }
    return true;
  }

  std::vector<const Process*> ChildrenOf(const Process& parent) const {
    const auto found = children_.find(parent.pid);
    return found == children_.end() ? std::vector<const Process*>() : found->second;
  }

  const int signal_;
  const SignalPurpose purpose_;
  std::map<pid_t, std::vector<const Process*>> children_;
  // These hold the targets of links in /proc/PID/fd. The outputs are those of the programs, and of
  // the processes that pass them on.
  std::string commands_input_;
  std::map<pid_t, std::string> piped_inputs_;
  std::set<std::string> outputs_;
  SignalRecipients found_;
};

}  // namespace

SignalRecipients FindRecipients(const std::vector<Process>& tree, pid_t command, int signal,
                                SignalPurpose purpose) {
  const auto root = std::ranges::find(tree, command, &Process::pid);
  if (root == tree.end()) return {};
  return RecipientSearch(tree, signal, purpose).From(*root);
}

}  // namespace muster
