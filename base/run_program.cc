#include "base/run_program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/event_loop.h"
#include "base/file.h"
#include "base/process.h"
#include "base/status.h"
#include "base/units.h"

namespace muster {
namespace {

absl::StatusOr<pid_t> SpawnWithOutput(const std::vector<std::string>& argv, int output) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, argv[0].c_str(), &files, nullptr, ExecArray(argv).data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (error == 0) return pid;
  errno = error;
  return ErrnoError("cannot run ", argv[0]);
}

}  // namespace

absl::StatusOr<ProgramResult> RunProgram(const std::vector<std::string>& argv,
                                         absl::Duration timeout) {
  ASSIGN_OR_RETURN(Pipe pipe, MakePipe());
  ASSIGN_OR_RETURN(const pid_t pid, SpawnWithOutput(argv, pipe.write.get()));
  pipe.write.Reset();

  ProgramResult result;
  EventLoop loop;
  bool ended = false;
  const EventLoop::Subscription readable = loop.OnReadable(pipe.read.get(), [&] {
    std::array<char, 4096> buffer;
    const ssize_t count = read(pipe.read.get(), buffer.data(), buffer.size());
    ended = count <= 0;
    if (!ended) result.output.append(buffer.data(), count);
  });
  if (!loop.RunUntil([&] { return ended; }, timeout)) {
    // A program that hangs in a driver or on a mount cannot die, so it is not awaited.
    kill(pid, SIGKILL);
    return absl::DeadlineExceededError(
        absl::StrCat(argv[0], " gave no answer in ", HumanDuration(timeout)));
  }
  // This fails only where SIGCHLD is ignored. The caller must then judge by the output.
  waitpid(pid, &result.wait_status, 0);
  return result;
}

}  // namespace muster
