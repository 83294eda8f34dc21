#include "client/keeper/keeper.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/numbers.h"
#include "base/diagnostics.h"
#include "base/file_wait.h"
#include "base/getenv.h"
#include "base/process.h"
#include "base/signal_reader.h"
#include "base/socket.h"
#include "base/status.h"
#include "client/keeper/keeper_context.h"
#include "client/keeper/kernel_files.h"
#include "client/keeper/leftovers.h"
#include "client/keeper/scratch.h"
#include "client/keeper/task_life.h"

namespace muster {
namespace {

// The scratch directory's path contains "muster", so it must not be in a keeper's command line.
constexpr char kScratchVariable[] = "MUSTER_KEEPER_SCRATCH";

// A keeper's descriptors. Its tasks inherit only the first three.
enum KeeperFd { kNullIn, kOutWrite, kErrWrite, kSocket, kOutRead, kErrRead, kTrace, kKeeperFds };
using KeeperFds = std::array<int, kKeeperFds>;

// What a keeper must undo of the process that it comes from. An agent looks it up once for all the
// keepers that it forks.
struct InheritedState {
  InheritedState() {
    for (int signal = 1; signal < NSIG; ++signal) {
      struct sigaction action {};
      if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_DFL) {
        altered_signals.push_back(signal);
      }
    }
  }

  size_t argv_bytes = ReadKernelFile("/proc/self/cmdline").size();
  // The signals that the process ignores or catches.
  std::vector<int> altered_signals;
};

// Only SIGKILL kills a keeper, and its tasks start with every signal at its default.
void BlockAndResetSignals(const std::vector<int>& altered) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  for (const int signal : altered) std::signal(signal, SIG_DFL);
}

void RenameToKeeper(size_t argv_bytes) {
  prctl(PR_SET_NAME, kKeeperName);
  if (argv_bytes == 0) return;
  std::memset(program_invocation_name, 0, argv_bytes);
  std::copy_n(kKeeperName, std::min(std::strlen(kKeeperName), argv_bytes - 1),
              program_invocation_name);
}

// Gives the descriptors the numbers of KeeperFd, and closes all others.
void KeepOnly(KeeperFds fds) {
  for (int& fd : fds) {
    if (fd < kKeeperFds) fd = fcntl(fd, F_DUPFD, kKeeperFds);
  }
  for (int target = 0; target < kKeeperFds; ++target) {
    dup3(fds[target], target, target <= kErrWrite ? 0 : O_CLOEXEC);
  }
  closefrom(kKeeperFds);
}

// Most tasks leave their scratch directory empty, and this spares them the thread of RunFileWork().
// If the file system hangs, an alarm ends the process, so call it only when nothing else is left to
// do. Returns whether the directory is gone.
bool RemoveEmptyDirectoryOrDie(const std::string& path) {
  // Setting a signal to be ignored discards one that is pending.
  std::signal(SIGALRM, SIG_IGN);
  std::signal(SIGALRM, SIG_DFL);
  UnblockSignals({SIGALRM});
  alarm(absl::ToInt64Seconds(kHungAfter));
  const bool removed = rmdir(path.c_str()) == 0;
  BlockSignals({SIGALRM});
  return removed;
}

[[noreturn]] void BecomeKeeper(const KeeperSettings& settings, const KeeperFds& fds,
                               const InheritedState& inherited) {
  BlockAndResetSignals(inherited.altered_signals);
  setsid();
  RenameToKeeper(inherited.argv_bytes);
  MarkAsKeeper();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  KeepOnly(fds);
  if (IsDebugging()) SetDiagnosticsOutput(kTrace);
  SetDiagnosticsSource("keeper");

  KeeperContext context(Fd(kSocket), {Fd(kOutRead), Fd(kErrRead)});
  const rlimit limit = {.rlim_cur = settings.open_files, .rlim_max = OpenFileLimit().rlim_max};
  setrlimit(RLIMIT_NOFILE, &limit);
  WarmStart warm_start(context);
  std::string last_scratch;
  bool dismissed = false;
  while (std::optional<TaskSpec> task = dismissed ? std::nullopt : context.AwaitTask()) {
    last_scratch = task->scratch();
    RunTask(*std::move(task), context, warm_start);
    dismissed = context.MayExit();
  }
  VLOG_IF(1, !dismissed) << "exiting because the agent is gone";
  warm_start.Discard();
  if (dismissed && RemoveEmptyDirectoryOrDie(last_scratch)) _exit(0);
  const FileWait wait = {.path = settings.scratch_root, .timeout = kHungAfter};
  LOG_IF_ERROR(RunFileWork(wait, [last_scratch, dismissed, root = settings.scratch_root] {
    if (!last_scratch.empty()) RemoveScratch(last_scratch);
    if (!dismissed) RemoveScratchRootIfIdle(root);
    return absl::OkStatus();
  }));
  _exit(0);
}

// Makes a keeper's pipes and socket. `start` returns the new process's pid, or -1 with errno set.
absl::StatusOr<Keeper> StartKeeper(absl::FunctionRef<pid_t(const KeeperFds&)> start) {
  ASSIGN_OR_RETURN(const Fd null, OpenFile("/dev/null", O_RDONLY));
  ASSIGN_OR_RETURN(Pipe out, MakePipe());
  ASSIGN_OR_RETURN(Pipe err, MakePipe());
  fcntl(out.read.get(), F_SETFL, O_NONBLOCK);
  fcntl(err.read.get(), F_SETFL, O_NONBLOCK);
  ASSIGN_OR_RETURN(SocketPair ends, MakeSocketPair());
  auto& [agent_end, keeper_end] = ends;
  const pid_t pid =
      start({null.get(), out.write.get(), err.write.get(), keeper_end.get(), out.read.get(),
             err.read.get(), IsDebugging() ? STDERR_FILENO : null.get()});
  if (pid < 0) return ErrnoError("cannot start a keeper (see 'ulimit -u')");
  return Keeper{.pid = pid,
                .socket = MessageSocket(std::move(agent_end)),
                .output = {std::move(out.read), std::move(err.read)}};
}

}  // namespace

absl::StatusOr<Keeper> ForkKeeper(const KeeperSettings& settings) {
  static const InheritedState inherited;
  return StartKeeper([&](const KeeperFds& fds) {
    const pid_t pid = fork();
    if (pid == 0) BecomeKeeper(settings, fds, inherited);
    return pid;
  });
}

absl::StatusOr<Keeper> ExecKeeper(const KeeperSettings& settings) {
  const std::vector<std::string> words = {kKeeperName, absl::StrCat(settings.open_files)};
  std::vector<std::string> variables = {absl::StrCat(kScratchVariable, "=", settings.scratch_root),
                                        IsDebugging() ? "MUSTER_DEBUG=1" : "MUSTER_DEBUG="};
  for (char** entry = environ; *entry != nullptr; ++entry) variables.emplace_back(*entry);

  return StartKeeper([&](const KeeperFds& fds) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    // The copies have high numbers, so that no dup2() overwrites the source of a later one.
    std::array<Fd, kKeeperFds> copies;
    for (int target = 0; target < kKeeperFds; ++target) {
      copies[target].Reset(fcntl(fds[target], F_DUPFD_CLOEXEC, kKeeperFds));
      posix_spawn_file_actions_adddup2(&files, copies[target].get(), target);
    }
    // The child inherits the agent's blocked signals, so a Ctrl-C cannot kill it before setsid().
    pid_t pid = 0;
    const int error = posix_spawn(&pid, "/proc/self/exe", &files, nullptr, ExecArray(words).data(),
                                  ExecArray(variables).data());
    posix_spawn_file_actions_destroy(&files);
    errno = error;
    return error == 0 ? pid : -1;
  });
}

void RunKeeperIfAsked(int argc, char** argv) {
  if (argc != 2 || std::strcmp(argv[0], kKeeperName) != 0) return;
  KeeperSettings settings{.scratch_root = GetEnv(kScratchVariable)};
  if (settings.scratch_root.empty() || !absl::SimpleAtoi(argv[1], &settings.open_files)) return;
  KeeperFds fds{};
  std::iota(fds.begin(), fds.end(), 0);
  BecomeKeeper(settings, fds, InheritedState());
}

}  // namespace muster
