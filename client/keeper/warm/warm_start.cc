#include "client/keeper/warm/warm_start.h"

#include <endian.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/console.h"
#include "base/diagnostics.h"
#include "base/socket.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "client/keeper/memory_file.h"
#include "client/keeper/timeouts.h"
#include "client/keeper/traced_calls.h"
#include "client/keeper/warm/python_command.h"
#include "proto/limits.h"

namespace muster {
namespace {

// A zip file of python/, which CMakeLists.txt makes.
constexpr unsigned char kPythonCode[] = {
#include "warm_python_code.inc"
};

// Each attempt has new values for these, which cannot be foreseen. A standby gets them late.
constexpr std::array kLateVariables = {"PMI_ID", "PMI_PORT"};

// The keeper first looks after this time whether the command has turned out to be Python.
constexpr absl::Duration kFirstLookAfter = absl::Milliseconds(50);
// After a warm start, the next standby leaves the CPU to the first training steps for this long.
constexpr absl::Duration kPauseAfterWarmStart = absl::Seconds(1);
// A standby answers between two modules, so only a very slow import makes it miss this.
constexpr absl::Duration kHandoverTimeout = absl::Seconds(5);

void AddVariables(absl::string_view block, std::map<std::string, std::string>& variables) {
  for (const absl::string_view entry : absl::StrSplit(block, '\0', absl::SkipEmpty())) {
    std::pair<std::string, std::string> variable = absl::StrSplit(entry, absl::MaxSplits('=', 1));
    variables[variable.first] = std::move(variable.second);
  }
}

std::map<std::string, std::string> WithBlankLateVariables(std::map<std::string, std::string> all) {
  for (const char* name : kLateVariables) {
    if (all.contains(name)) all[name].clear();
  }
  return all;
}

// Returns a journal's first record, or nothing until the interpreter has written all of it.
std::optional<std::string> RecordedCommandLine(const Fd& journal) {
  uint32_t size = 0;
  if (pread(journal.get(), &size, sizeof size, 0) != sizeof size) return std::nullopt;
  std::string record(std::min<size_t>(be32toh(size), sysconf(_SC_ARG_MAX)), '\0');
  const ssize_t count = pread(journal.get(), record.data(), record.size(), sizeof size);
  return count == std::ssize(record) ? std::optional(std::move(record)) : std::nullopt;
}

// Returns " after printing 'LINE'", or nothing.
std::string LastWords(const Fd& output) {
  // Output that is too long to read only leaves the explanation shorter.
  const std::string all = ReadAll(output.get(), kMiB).value_or("");
  const absl::string_view text = absl::StripAsciiWhitespace(all);
  return text.empty() ? "" : " after printing " + Quoted(text.substr(text.rfind('\n') + 1));
}

absl::Status SendStreams(const Fd& socket, std::string message, const std::array<int, 3>& streams) {
  iovec bytes = {.iov_base = message.data(), .iov_len = message.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof streams)> control{};
  msghdr header{};
  header.msg_iov = &bytes;
  header.msg_iovlen = 1;
  header.msg_control = control.data();
  header.msg_controllen = control.size();
  cmsghdr* rights = CMSG_FIRSTHDR(&header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof streams);
  std::memcpy(CMSG_DATA(rights), streams.data(), sizeof streams);
  if (sendmsg(socket.get(), &header, MSG_DONTWAIT | MSG_NOSIGNAL) > 0) return absl::OkStatus();
  return ErrnoError("the waiting interpreter cannot be reached");
}

}  // namespace

absl::StatusOr<pid_t> WarmStart::StartCommand(const TaskSpec& spec,
                                              const std::vector<std::string>& argv,
                                              const SpawnOptions& options, int input,
                                              StartCold start_cold) {
  Command command = {.argv = argv, .options = options};
  command.options.env.clear();
  AddVariables(options.env, command.variables);

  std::string why_cold = WhyCold(command);
  if (why_cold.empty()) why_cold = std::string(HandOver(command, input).message());
  program_words_ = PlainProgramWords(spec);
  why_no_standby_ =
      program_words_.empty()
          ? "its command needs a shell; write it as a list of words"
          : "its command is not Python 3.9 or later, or ignores PYTHONPATH, as with -I";
  started_at_ = MonotonicNow();
  next_command_.reset();
  const bool wants_standby = spec.warm().may_restart() && !program_words_.empty();

  pid_t pid = 0;
  if (why_cold.empty()) {
    VLOG(1) << "handed the task to the standby";
    pid = standby_->process->pid();
    previous_journal_ = std::exchange(journal_, std::move(standby_->journal));
    standby_.reset();
    context_.SetAside(0);
    look_at_ = started_at_ + kPauseAfterWarmStart;
  } else {
    Discard();
    if (spec.warm().restarted()) Say("cold start, because " + why_cold);
    ASSIGN_OR_RETURN(journal_, MakeMemoryFile("journal"));
    ASSIGN_OR_RETURN(const SpawnOptions cold,
                     wants_standby ? OptionsWithHook(command, MemoryFilePath(journal_)) : options);
    ASSIGN_OR_RETURN(pid, start_cold(cold));
    look_at_ = started_at_ + kFirstLookAfter;
  }
  if (wants_standby) {
    AddVariables(spec.warm().next_variables(), command.variables);
    command.variables = WithBlankLateVariables(std::move(command.variables));
    next_command_ = std::move(command);
  } else if (!program_words_.empty()) {
    why_no_standby_ = "--max-restarts allowed no further restart when the last attempt began";
  }
  return pid;
}

std::string WarmStart::WhyCold(const Command& command) const {
  if (!standby_) return why_no_standby_;
  if (context_.aside() == 0) return "the waiting interpreter has exited" + LastWords(standby_->err);
  const Command& foreseen = standby_->command;
  const Environment variables = WithBlankLateVariables(command.variables);
  std::vector<Environment::value_type> differing;
  absl::c_set_symmetric_difference(foreseen.variables, variables, std::back_inserter(differing));
  std::vector<std::string> names;
  for (const auto& [name, value] : differing) {
    if (!absl::c_linear_search(names, Printable(name))) names.push_back(Printable(name));
  }
  constexpr size_t kMostNamed = 8;
  if (!names.empty()) return absl::StrCat("variables have changed: ", ListSome(names, kMostNamed));
  if (command.argv != foreseen.argv) return "the command's arguments have changed";
  if (command.options.cwd != foreseen.options.cwd) return "the working directory has changed";
  if (command.options.cpus != foreseen.options.cpus) return "the task has other CPUs";
  return "";
}

absl::Status WarmStart::HandOver(const Command& command, int input) {
  // The message must not be empty, so it begins with a zero byte.
  std::string late_variables(1, '\0');
  for (const auto& [name, value] : command.variables) {
    if (absl::c_linear_search(kLateVariables, name)) AppendVariable(late_variables, name, value);
  }
  MakeOutputBlocking();
  RETURN_IF_ERROR(SendStreams(standby_->socket, std::move(late_variables),
                              {input >= 0 ? input : STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}));
  // The standby answers by moving to a process group of its own. It may then end at once.
  const pid_t pid = standby_->process->pid();
  context_.Follow(pid);
  const absl::Time deadline = MonotonicNow() + kHandoverTimeout;
  while (getpgid(pid) != pid && !context_.status()) {
    if (MonotonicNow() >= deadline) {
      return absl::DeadlineExceededError(absl::StrCat(
          "the waiting interpreter did not answer within ", HumanDuration(kHandoverTimeout)));
    }
    context_.Wait(deadline);
  }
  return absl::OkStatus();
}

absl::StatusOr<SpawnOptions> WarmStart::OptionsWithHook(Command command,
                                                        const std::string& settings) {
  if (!python_code_.valid()) {
    ASSIGN_OR_RETURN(Fd file, MakeMemoryFile("python"));
    RETURN_IF_ERROR(
        WriteAll(file.get(), {reinterpret_cast<const char*>(kPythonCode), sizeof kPythonCode}));
    python_code_ = std::move(file);
  }
  std::string& path = command.variables["PYTHONPATH"];
  path =
      absl::StrCat(MemoryFilePath(python_code_), "/site-packages", path.empty() ? "" : ":", path);
  command.variables["MUSTER_WARM"] = absl::StrCat(getpid(), " ", settings);
  for (const auto& [name, value] : command.variables) {
    AppendVariable(command.options.env, name, value);
  }
  return std::move(command.options);
}

absl::Time WarmStart::Advance() {
  const absl::Time now = MonotonicNow();
  if (next_command_ && now >= look_at_) {
    StartStandbyIfPython();
    look_at_ = now + (now - started_at_) / 2;
  }
  return next_command_ ? look_at_ : absl::InfiniteFuture();
}

void WarmStart::CommandEnded() {
  if (next_command_ && context_.agent_alive()) StartStandbyIfPython();
  next_command_.reset();
}

void WarmStart::StartStandbyIfPython() {
  const std::optional<std::string> command_line = RecordedCommandLine(journal_);
  if (!command_line) return;
  if (!IsInterpreterOf(program_words_, *command_line)) {
    why_no_standby_ = "its command is a wrapper; give Muster the Python command itself";
  } else if (const absl::Status started = StartStandby(); !started.ok()) {
    why_no_standby_ = std::string(started.message());
  }
  next_command_.reset();
}

absl::Status WarmStart::StartStandby() {
  Standby standby = {.command = *next_command_};
  ASSIGN_OR_RETURN(standby.journal, MakeMemoryFile("journal"));
  ASSIGN_OR_RETURN(standby.out, MakeMemoryFile("stdout"));
  ASSIGN_OR_RETURN(standby.err, MakeMemoryFile("stderr"));
  ASSIGN_OR_RETURN(SocketPair ends, MakeSocketPair());
  standby.socket = std::move(ends.first);
  const std::string settings =
      absl::StrCat(MemoryFilePath(standby.journal), " ", MemoryFilePath(journal_), " ",
                   MemoryFilePath(standby.out), " ", MemoryFilePath(standby.err), " ",
                   absl::StrJoin(kLateVariables, " "));
  next_command_->options.aside = true;
  ASSIGN_OR_RETURN(const SpawnOptions options, OptionsWithHook(*next_command_, settings));
  // Nobody waits for it to start. If it cannot, it exits, and the next start is cold.
  ASSIGN_OR_RETURN(standby.process, Spawn(next_command_->argv, options, ends.second.get()));
  VLOG(1) << "started a standby as pid " << standby.process->pid();
  context_.SetAside(standby.process->pid());
  standby_ = std::move(standby);
  return absl::OkStatus();
}

void WarmStart::Discard() {
  standby_.reset();
  const pid_t pid = context_.aside();
  if (pid == 0) return;
  constexpr absl::string_view kWhy = "the standby is not needed";
  KillProcesses(Descendants(pid), kWhy);
  SendSignal(pid, SIGKILL, kWhy);
  const absl::Time deadline = MonotonicNow() + kKillTimeout;
  while (context_.aside() != 0 && MonotonicNow() < deadline) context_.Wait(deadline);
  context_.SetAside(0);
}

}  // namespace muster
