#include "client/keeper/spawn.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/process.h"
#include "base/status.h"
#include "base/text.h"
#include "client/keeper/traced_calls.h"
#include "proto/limits.h"

namespace muster {
namespace {

// The child shares this memory until it has called exec.
struct Launch {
  char* const* argv;
  const char* cwd;
  const cpu_set_t* cpus;
  int input;
  bool ignore_sigterm;
  bool aside;
  volatile bool entered_cwd = false;
  volatile int error = 0;
};

[[noreturn]] void BecomeStep(Launch& launch) {
  if (!launch.aside) setpgid(0, 0);
  // Should agent and keeper be killed together, at least this process follows.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (launch.aside) {
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) dup2(launch.input, fd);
  }
  MakeOutputBlocking();
  if (launch.input >= 0) dup2(launch.input, STDIN_FILENO);
  if (launch.cpus != nullptr) sched_setaffinity(0, sizeof *launch.cpus, launch.cpus);
  if (launch.cwd[0] == '\0' || chdir(launch.cwd) == 0) {
    launch.entered_cwd = true;
    // Signals are still blocked, so this also discards one that has come since the fork.
    if (launch.ignore_sigterm) signal(SIGTERM, SIG_IGN);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    execvp(launch.argv[0], launch.argv);
  }
  launch.error = errno;
  _exit(kExitCannotRun);
}

// posix_spawn() can set neither affinity nor a death signal, and fork() would copy
// page tables for nothing.
[[gnu::noinline]] pid_t StartChild(Launch& launch) {
  const pid_t pid = vfork();         // NOLINT(clang-analyzer-security.insecureAPI.vfork)
  if (pid == 0) BecomeStep(launch);  // NOLINT(clang-analyzer-unix.Vfork)
  return pid;
}

std::string AdviceOnAFile(int error, const std::string& program, const std::string& path) {
  if (absl::EndsWith(program, ".yaml") || absl::EndsWith(program, ".yml")) {
    return "a job file goes after -f";
  }
  if (access(path.c_str(), X_OK) != 0) {
    if (absl::EndsWith(program, ".py")) return "write " + Quoted("python " + program);
    return "put its interpreter before it, or make it executable with chmod +x";
  }
  if (!absl::StrContains(program, '/')) return "it is not on PATH, so put ./ before it";
  return error == ENOENT ? "the file is there, so check its #! line, which Windows line ends break"
                         : "";
}

// Says what a user should do about a command that cannot be run, or nothing. `error` is the errno
// with which exec refused `program` in the directory `cwd`, which is empty for the caller's own.
std::string LaunchAdvice(int error, const std::string& program, const std::string& cwd) {
  if (error == E2BIG) return "no argument or variable may exceed 128 KiB";
  if (error != ENOENT && error != EACCES) return "";
  const std::string path =
      cwd.empty() || absl::StartsWith(program, "/") ? program : absl::StrCat(cwd, "/", program);
  if (struct stat file{}; !program.empty() && stat(path.c_str(), &file) == 0) {
    return S_ISDIR(file.st_mode) ? "that is a directory" : AdviceOnAFile(error, program, path);
  }
  if (absl::StrContains(program, ' ')) return "a command runs with no shell, so use sh -c";
  if (program.find('=') < program.find('/')) return "set a variable with --env NAME=VALUE";
  if (absl::StrContains(program, '/')) return "check that it is on that host, and --cwd";
  return "check its name and PATH, or activate its environment with --init";
}

absl::Status LaunchError(const Launch& launch, const SpawnOptions& options) {
  const int error = launch.error;
  const std::string why = absl::StrCat(" on ", options.host_name, ": ", std::strerror(error));
  const std::string advice = LaunchAdvice(error, launch.argv[0], options.cwd);
  return {error == ENOENT ? absl::StatusCode::kNotFound : absl::StatusCode::kFailedPrecondition,
          launch.entered_cwd
              ? absl::StrCat("cannot run ", Quoted(launch.argv[0]), why, advice.empty() ? "" : "; ",
                             advice)
              : absl::StrCat("cannot enter the directory '", Printable(launch.cwd), "'", why,
                             "; make it there, or choose another with --cwd")};
}

std::vector<char*> PointIntoBlock(const std::string& env) {
  std::vector<char*> variables;
  variables.reserve(std::ranges::count(env, '\0') + 1);
  for (size_t at = 0; at < env.size(); at += std::strlen(&env[at]) + 1) {
    variables.push_back(const_cast<char*>(&env[at]));
  }
  variables.push_back(nullptr);
  return variables;
}

}  // namespace

void MakeOutputBlocking() {
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) fcntl(fd, F_SETFL, 0);
}

void AppendVariable(std::string& env, absl::string_view name, absl::string_view value) {
  const size_t start = env.size();
  absl::StrAppend(&env, name, "=", value);
  env.resize(start + std::strlen(&env[start]));
  env += '\0';
}

absl::StatusOr<pid_t> Spawn(const std::vector<std::string>& argv, const SpawnOptions& options,
                            int input) {
  const std::vector<char*> arguments = ExecArray(argv);
  std::vector<char*> variables = PointIntoBlock(options.env);
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  for (const int cpu : options.cpus) CPU_SET(cpu, &cpus);
  Launch launch{.argv = arguments.data(),
                .cwd = options.cwd.c_str(),
                .cpus = options.cpus.empty() ? nullptr : &cpus,
                .input = input,
                .ignore_sigterm = options.ignore_sigterm,
                .aside = options.aside};

  // execvp() takes both PATH and the new environment from here.
  char** const own_variables = std::exchange(environ, variables.data());
  const pid_t pid = StartChild(launch);
  environ = own_variables;

  if (pid < 0) {
    return ErrnoError("cannot start a process on ", options.host_name, " (see 'ulimit -u')");
  }
  if (launch.error == 0) return pid;
  ReapChild(pid, nullptr, 0);
  return LaunchError(launch, options);
}

}  // namespace muster
