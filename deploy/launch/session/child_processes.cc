#include "deploy/launch/session/child_processes.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/diagnostics.h"
#include "base/signals.h"
#include "base/socket.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/limits.h"

namespace muster {
namespace {

std::vector<std::string> ChangedEnvironment(const std::vector<std::string>& changes) {
  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) variables.emplace_back(*entry);
  for (const std::string& change : changes) {
    const std::string prefix = change.substr(0, change.find('=')) + "=";
    std::erase_if(variables, [&](const std::string& v) { return absl::StartsWith(v, prefix); });
    if (absl::StartsWith(change, prefix)) variables.push_back(change);
  }
  return variables;
}

// Each host needs three pipes, and either a connection or the descriptors of a tunnel.
rlim_t FilesForChildren(size_t count) { return 128 + 6 * count; }

}  // namespace

ChildProcesses::ChildProcesses(EventLoop& loop) : exits_(loop, {SIGCHLD}, [this](int) { Reap(); }) {
  // An inherited "ignore" would have the kernel discard the statuses.
  signal(SIGCHLD, SIG_DFL);
}

absl::StatusOr<ChildProcesses::Started> ChildProcesses::Start(const Invocation& invocation,
                                                              OnExit on_exit) {
  ASSIGN_OR_RETURN(Pipe in, MakePipe());
  ASSIGN_OR_RETURN(Pipe out, MakePipe());
  ASSIGN_OR_RETURN(Pipe err, MakePipe());
  // Other threads may hold locks, so the child must not allocate.
  const std::vector<std::string>& words = invocation.argv;
  const std::vector<std::string> variables = ChangedEnvironment(invocation.env);
  const std::vector<char*> argv = ExecArray(words);
  const std::vector<char*> envp = ExecArray(variables);
  const std::string error_prefix = absl::StrCat("cannot run ", Quoted(words[0]), ": ");

  const pid_t pid = fork();
  if (pid < 0) return ErrnoError("cannot start ", words[0]);
  if (pid == 0) {
    setsid();
    if (invocation.safe_to_kill) prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(in.read.get(), STDIN_FILENO);
    dup2(out.write.get(), STDOUT_FILENO);
    dup2(err.write.get(), STDERR_FILENO);
    ResetInChild();
    execvpe(argv[0], argv.data(), envp.data());
    // If these writes fail, the exit status still tells the parent.
    const char* reason = strerrordesc_np(errno);
    WriteAll(STDERR_FILENO, error_prefix).IgnoreError();
    WriteAll(STDERR_FILENO, reason).IgnoreError();
    _exit(kExitNotFound);
  }
  on_exit_[pid] = std::move(on_exit);
  return Started{pid, std::move(in.write), std::move(out.read), std::move(err.read)};
}

absl::StatusOr<ChildProcesses::Started> ChildProcesses::Fork(const std::function<void(int)>& body,
                                                             OnExit on_exit) {
  ASSIGN_OR_RETURN(SocketPair ends, MakeSocketPair());
  const pid_t pid = fork();
  if (pid < 0) return ErrnoError("cannot start a process");
  if (pid == 0) {
    constexpr int kKept = STDERR_FILENO + 1;
    dup3(ends.second.get(), kKept, O_CLOEXEC);
    closefrom(kKept + 1);
    ResetInChild();
    body(kKept);
    LOG(FATAL) << "a forked child returned";
  }
  on_exit_[pid] = std::move(on_exit);
  Fd copy(fcntl(ends.first.get(), F_DUPFD_CLOEXEC, 0));
  return Started{.pid = pid, .in = std::move(copy), .out = std::move(ends.first)};
}

void ChildProcesses::ResetInChild() const {
  setrlimit(RLIMIT_NOFILE, &file_limit_);
  signal(SIGPIPE, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

absl::Status ChildProcesses::CheckFileLimit(size_t count) {
  const rlimit limit = OpenFileLimit();
  if (limit.rlim_max >= FilesForChildren(count)) return absl::OkStatus();
  return absl::OutOfRangeError(
      absl::StrCat("to reach ", Plural(static_cast<int64_t>(count), "host"), ", Muster needs ",
                   FilesForChildren(count), " open files, but the limit is ", limit.rlim_max,
                   "; raise 'ulimit -Hn'"));
}

void ChildProcesses::RaiseFileLimit(size_t count) const {
  const rlim_t files = std::min<rlim_t>(RaiseOpenFileLimit(), FilesForChildren(count));
  // This grows the descriptor table now. Once there are threads, each growth takes milliseconds.
  const Fd highest(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, files - 1));
}

bool ChildProcesses::AnyLeft() {
  siginfo_t info{};
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

void ChildProcesses::Reap() {
  int status = 0;
  for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (auto child = on_exit_.extract(pid)) child.mapped()(ShellStatus(status));
  }
}

int ShellStatus(int wait_status) {
  return WIFSIGNALED(wait_status) ? kExitSignalBase + WTERMSIG(wait_status)
                                  : WEXITSTATUS(wait_status);
}

std::string DescribeShellStatus(int status) {
  const int signal = status - kExitSignalBase;
  if (signal > 0 && signal < NSIG) return absl::StrCat("was killed by ", SignalName(signal));
  return absl::StrCat("exited with status ", status);
}

}  // namespace muster
