#include "client/agent/health/check_command.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/process.h"
#include "base/spawn_attributes.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "client/keeper/shell.h"

namespace muster {
namespace {

constexpr size_t kCheckOutputKept = 4096;
constexpr size_t kLongestCheckLine = 200;
constexpr absl::Duration kReapInterval = absl::Seconds(1);

// The script's stdin is the lifeline, at whose end it kills its group. Its arguments are the
// directory and the command. It prints the command's status on stdout, and all else on stderr. It
// changes directory itself, because posix_spawn() would wait for a mount that hangs. It outlives a
// command that ends with `kill 0`.
constexpr char kCheckScript[] = R"sh(
exec 3<&0 </dev/null
trap : TERM
{ trap '' TERM; read -r _ <&3; kill -s KILL 0; } >&2 &
(cd "$1" && shift && exec "$@") >&2 3<&-
echo "$?"
)sh";

std::string LastLineOf(const std::string& output) {
  const std::vector<absl::string_view> lines =
      absl::StrSplit(output, absl::ByAnyChar("\r\n"), absl::SkipWhitespace());
  if (lines.empty()) return "";
  return Printable(absl::StripAsciiWhitespace(lines.back()).substr(0, kLongestCheckLine));
}

}  // namespace

void CheckCommand::Start(OnEnd on_end) {
  on_end_ = std::move(on_end);
  output_tail_.clear();
  if (const absl::Status spawned = Spawn(); !spawned.ok()) {
    Finish(absl::StrCat("could not start: ", spawned.message()));
    return;
  }
  output_readable_ = loop_.OnReadable(output_.get(), [this] { ReadOutput(); });
  status_readable_ = loop_.OnReadable(status_.get(), [this] { ReadStatus(); });
  deadline_ = loop_.After(options_.timeout, [this] {
    Finish(
        absl::StrCat("has not ended in ", HumanDuration(options_.timeout), " (--health-timeout)"));
  });
}

absl::Status CheckCommand::Spawn() {
  ASSIGN_OR_RETURN(Pipe lifeline, MakePipe());
  ASSIGN_OR_RETURN(Pipe status, MakePipe());
  ASSIGN_OR_RETURN(Pipe output, MakePipe());
  fcntl(output.read.get(), F_SETFL, O_NONBLOCK);
  std::vector<std::string> words = {"/bin/sh", "-c", kCheckScript, "health-check", options_.cwd};
  for (std::string& word : ShellArgv(options_.command)) words.push_back(std::move(word));

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, lifeline.read.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, status.write.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, output.write.get(), STDERR_FILENO);
  const SpawnAttributes attributes(POSIX_SPAWN_SETPGROUP);
  pid_t pid = 0;
  const int error = posix_spawn(&pid, words[0].c_str(), &files, attributes.get(),
                                ExecArray(words).data(), ExecArray(options_.env).data());
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return absl::ErrnoToStatus(error, words[0]);
  group_ = pid;
  lifeline_ = std::move(lifeline.write);
  status_ = std::move(status.read);
  output_ = std::move(output.read);
  return absl::OkStatus();
}

void CheckCommand::ReadOutput() {
  std::array<char, 65536> buffer;
  const ssize_t count = read(output_.get(), buffer.data(), buffer.size());
  if (count == 0) output_readable_ = {};
  if (count <= 0) return;
  output_tail_.append(buffer.data(), count);
  if (output_tail_.size() > kCheckOutputKept) {
    output_tail_.erase(0, output_tail_.size() - kCheckOutputKept);
  }
}

void CheckCommand::ReadStatus() {
  std::array<char, 16> buffer;
  const ssize_t count = read(status_.get(), buffer.data(), buffer.size());
  // One read takes all that a pipe holds.
  ReadOutput();
  int code = 0;
  if (count <= 0 || !absl::SimpleAtoi(absl::string_view(buffer.data(), count), &code)) {
    Finish("was killed");
  } else {
    Finish(code == 0 ? "" : absl::StrCat("exited with code ", code));
  }
}

void CheckCommand::Finish(const std::string& how) {
  Kill();
  const std::string line = LastLineOf(output_tail_);
  const OnEnd on_end = std::move(on_end_);
  on_end(how.empty() ? "" : absl::StrCat("the health check ", how, line.empty() ? "" : ": ", line));
}

void CheckCommand::Kill() {
  if (group_ == 0) return;
  output_readable_ = {};
  status_readable_ = {};
  deadline_ = {};
  // The group's leader has not been reaped, so its number is still this group's.
  kill(-group_, SIGKILL);
  killed_groups_.push_back(group_);
  group_ = 0;
  for (Fd* end : {&lifeline_, &status_, &output_}) end->Reset();
  Reap();
}

// The agent is a subreaper, so all of a group's members become its children.
void CheckCommand::Reap() {
  std::erase_if(killed_groups_, [](pid_t group) {
    pid_t reaped = 0;
    while ((reaped = waitpid(-group, nullptr, WNOHANG)) > 0) continue;
    return reaped < 0;
  });
  if (!killed_groups_.empty()) reap_timer_ = loop_.After(kReapInterval, [this] { Reap(); });
}

}  // namespace muster
