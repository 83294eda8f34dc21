#include "client/keeper/keeper.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/single_threaded.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "base/status.h"
#include "client/keeper/kernel_files.h"
#include "client/keeper/post.h"
#include "client/keeper/scratch.h"
#include "client/keeper/task_life.h"

namespace muster {
namespace {

// A keeper's descriptors. Its steps inherit the first three.
enum KeeperFd { kNullIn, kOutWrite, kErrWrite, kAgentSocket, kOutRead, kErrRead, kKeeperFds };
using KeeperFds = std::array<int, kKeeperFds>;

// Neither name may contain "muster": `pkill -9 -f muster` must leave the keepers to
// clean up.
void RenameKeeper(size_t argv_bytes) {
  constexpr absl::string_view kName = "task-keeper";
  prctl(PR_SET_NAME, kName.data());
  if (argv_bytes == 0) return;
  std::memset(program_invocation_name, 0, argv_bytes);
  std::memcpy(program_invocation_name, kName.data(), std::min(kName.size(), argv_bytes - 1));
}

// The signals that the process ignores or catches.
std::vector<int> AlteredSignals() {
  std::vector<int> altered;
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action {};
    if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_DFL)
      altered.push_back(signal);
  }
  return altered;
}

// What is the same for every keeper, and so is looked up once.
struct Heritage {
  size_t argv_bytes = ReadKernelFile("/proc/self/cmdline").size();
  std::vector<int> altered_signals = AlteredSignals();
  Fd null{open("/dev/null", O_RDONLY | O_CLOEXEC)};
};

// Only SIGKILL kills a keeper, and its steps start with every signal at its default.
void ResetSignals(const std::vector<int>& altered) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  for (const int signal : altered) std::signal(signal, SIG_DFL);
}

void KeepOnly(KeeperFds fds) {
  for (int& fd : fds) {
    if (fd < kKeeperFds) fd = fcntl(fd, F_DUPFD, kKeeperFds);
  }
  for (int target = 0; target < kKeeperFds; ++target) {
    dup3(fds[target], target, target <= kErrWrite ? 0 : O_CLOEXEC);
  }
  closefrom(kKeeperFds);
}

[[noreturn]] void BecomeKeeper(const KeeperSettings& settings, const KeeperFds& fds,
                               const Heritage& heritage) {
  ResetSignals(heritage.altered_signals);
  setsid();
  RenameKeeper(heritage.argv_bytes);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  KeepOnly(fds);

  std::vector<Fd> output;
  output.emplace_back(kOutRead);
  output.emplace_back(kErrRead);
  Post post(Fd(kAgentSocket), std::move(output));
  setrlimit(RLIMIT_NOFILE, &settings.open_files);
  while (std::optional<TaskSpec> task = post.AwaitTask()) {
    const bool last = task->last();
    LiveTask(*std::move(task), post);
    if (last && post.AgentHasAll()) _exit(0);
  }
  RemoveScratchRootIfIdle(settings.scratch_root);
  _exit(0);
}

}  // namespace

absl::StatusOr<Keeper> ForkKeeper(const KeeperSettings& settings) {
  static const Heritage heritage;
  ASSIGN_OR_RETURN(Pipe out, MakePipe());
  ASSIGN_OR_RETURN(Pipe err, MakePipe());
  fcntl(out.read.get(), F_SETFL, O_NONBLOCK);
  fcntl(err.read.get(), F_SETFL, O_NONBLOCK);
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return ErrnoError("cannot make a socket");
  }
  Fd near(ends[0]);
  const Fd far(ends[1]);

  // With no other thread there is no lock to reset, and each page spared is a fault less.
  const pid_t pid = __libc_single_threaded ? _Fork() : fork();
  if (pid < 0) return ErrnoError("cannot start a keeper (see 'ulimit -u')");
  if (pid == 0) {
    BecomeKeeper(settings,
                 {heritage.null.get(), out.write.get(), err.write.get(), far.get(), out.read.get(),
                  err.read.get()},
                 heritage);
  }
  return Keeper{.pid = pid,
                .socket = MessageSocket(std::move(near)),
                .output = {std::move(out.read), std::move(err.read)}};
}

}  // namespace muster
