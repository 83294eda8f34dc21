#include "client/keeper/signal_delivery.h"

#include <unistd.h>

#include <csignal>
#include <optional>

#include "absl/algorithm/container.h"
#include "client/keeper/traced_calls.h"

namespace muster {
namespace {

// Only a parent hears of an exit, so the keeper looks for that of a grandchild this often.
constexpr absl::Duration kExitPollInterval = absl::Milliseconds(10);
// `conda run` prints all of its program's output only in this time.
constexpr absl::Duration kServantTimeout = absl::Seconds(2);

bool HasExited(pid_t pid) {
  const std::optional<Process> process = ReadProcess(pid);
  return !process || process->state == 'Z';
}

// Killing, pausing and continuing concern all of a task's processes alike.
bool IsForWholeGroup(int signal) {
  return signal == SIGKILL || signal == SIGSTOP || signal == SIGTSTP || signal == SIGCONT;
}

}  // namespace

void AskToStop(pid_t target, int signal, absl::string_view why) {
  SendSignal(target, signal, why);
  kill(target, SIGCONT);
}

SignalRecipients SignalDelivery::Find(pid_t command, int signal, SignalPurpose purpose) const {
  if (whole_group_ || IsForWholeGroup(signal)) return {};
  return FindRecipients(context_.Tree(), command, signal, purpose);
}

void SignalDelivery::Relay(pid_t command, int signal) const {
  constexpr absl::string_view kWhy = "the agent relayed it";
  const SignalRecipients found = Find(command, signal, SignalPurpose::kRelay);
  if (found.programs.empty()) SendSignal(-command, signal, kWhy);
  for (const SignalRecipients::Program& program : found.programs) {
    SendSignal(program.pid, program.signal, kWhy);
  }
}

void SignalDelivery::BeginStop(pid_t command, int signal, absl::string_view why) {
  command_ = command;
  signal_ = signal;
  pending_ = Find(command, signal, SignalPurpose::kStop);
  if (pending_.programs.empty()) {
    pending_ = {};
    asked_group_ = true;
    AskToStop(-command, signal, why);
    return;
  }
  // A program may need its children in order to save, though they were paused with it.
  kill(-command, SIGCONT);
  for (const pid_t shell : pending_.shells) {
    SendSignal(shell, SIGSTOP, "it must not run its next command");
  }
  for (const SignalRecipients::Program& program : pending_.programs) {
    Ask(program.pid, program.signal, why);
  }
}

absl::Time SignalDelivery::Advance() {
  if (!pending_.programs.empty()) {
    std::erase_if(pending_.programs, [](const auto& program) { return HasExited(program.pid); });
    if (!pending_.programs.empty()) return MonotonicNow() + kExitPollInterval;
    AskShellsAndGroup();
    ask_servants_at_ = MonotonicNow() + kServantTimeout;
  }
  std::erase_if(pending_.servants, HasExited);
  if (pending_.servants.empty()) return absl::InfiniteFuture();
  if (MonotonicNow() < ask_servants_at_) return MonotonicNow() + kExitPollInterval;
  for (const pid_t servant : pending_.servants) {
    Ask(servant, SIGTERM, "it has not ended with the task's programs");
  }
  pending_.servants.clear();
  return absl::InfiniteFuture();
}

void SignalDelivery::AskShellsAndGroup() {
  constexpr absl::string_view kWhy = "the task's programs have exited";
  // The shells come last, so that what their traps start is not among these.
  for (const Process& process : context_.Tree()) {
    const bool has_own_round = absl::c_linear_search(pending_.shells, process.pid) ||
                               absl::c_linear_search(pending_.servants, process.pid);
    if (process.group == command_ && !has_own_round) Ask(process.pid, SIGTERM, kWhy);
  }
  // An outer shell comes first, or it might go on when the inner one has ended.
  for (auto shell = pending_.shells.rbegin(); shell != pending_.shells.rend(); ++shell) {
    Ask(*shell, signal_, kWhy);
  }
  pending_.shells.clear();
}

void SignalDelivery::Ask(pid_t pid, int signal, absl::string_view why) {
  if (asked_.emplace(pid, signal).second) AskToStop(pid, signal, why);
}

bool SignalDelivery::WasAskedToStop(const Process& process) const {
  const auto heeds = [&](int signal) { return (process.ignored_signals >> (signal - 1) & 1) == 0; };
  if (const auto asked = asked_.find(process.pid); asked != asked_.end()) {
    return heeds(asked->second);
  }
  if (process.group != command_) return false;
  // After the rounds, the rest of the group has been started by a process that is cleaning up.
  return asked_group_ ? heeds(signal_) : process.parent != getpid();
}

void SignalDelivery::ForgetStop() {
  command_ = 0;
  asked_group_ = false;
  asked_.clear();
  pending_ = {};
}

}  // namespace muster
