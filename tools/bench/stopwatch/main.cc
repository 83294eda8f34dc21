// bench_stopwatch REPORT TIMEOUT COPIES COMMAND...
//
// Starts COPIES of the command, waits for them all, and writes one JSON object
// to the file REPORT: when it began (since 1970), how long it took, and the
// highest exit status. It runs inside the test cluster, so that neither Python
// nor the way into the cluster is timed. After TIMEOUT seconds it kills the
// commands' process group and reports that.

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

template <typename Clock>
double Now() {
  return std::chrono::duration<double>(Clock::now().time_since_epoch()).count();
}

// Returns the process group of the copies.
pid_t Spawn(int copies, char** command) {
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t group = 0;
  for (int i = 0; i < copies; ++i) {
    pid_t pid = 0;
    posix_spawnattr_setpgroup(&attributes, group);
    if (const int error = posix_spawnp(&pid, command[0], nullptr, &attributes, command, environ)) {
      std::fprintf(stderr, "cannot run %s: %s\n", command[0], std::strerror(error));
      std::exit(1);
    }
    if (group == 0) group = pid;
  }
  return group;
}

volatile std::sig_atomic_t running_group = 0;
volatile std::sig_atomic_t timed_out = 0;

void GiveUp(int /*signal*/) {
  timed_out = 1;
  kill(-running_group, SIGKILL);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 5) {
    std::fputs("usage: bench_stopwatch REPORT TIMEOUT COPIES COMMAND...\n", stderr);
    return 2;
  }
  std::signal(SIGALRM, GiveUp);
  const double began_at = Now<std::chrono::system_clock>();
  const double start = Now<std::chrono::steady_clock>();
  running_group = Spawn(std::atoi(argv[3]), argv + 4);
  alarm(std::atoi(argv[2]));
  int code = 0;
  for (int status = 0; wait4(-1, &status, 0, nullptr) > 0;) {
    code = std::max(code, WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
  }
  const double seconds = Now<std::chrono::steady_clock>() - start;
  alarm(0);

  FILE* report = std::fopen(argv[1], "w");
  if (report == nullptr) {
    std::perror(argv[1]);
    return 1;
  }
  std::fprintf(report, R"({"began_at": %.6f, "seconds": %.7f, "code": %d, "timed_out": %s})",
               began_at, seconds, code, timed_out ? "true" : "false");
  return std::fclose(report) == 0 ? 0 : 1;
}
