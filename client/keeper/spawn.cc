#include "client/keeper/spawn.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/process.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/limits.h"

namespace muster {
namespace {

// Under a limit on memory, the kernel then kills a task before its agent, even a task that consists
// of many small processes. Each point counts as a thousandth of the memory.
constexpr int kOomScoreRaise = 50;
constexpr int kHighestOomScore = 1000;

void RaiseOomScore() {
  constexpr char kPath[] = "/proc/self/oom_score_adj";
  int score = 0;
  const absl::StatusOr<Fd> file = OpenFile(kPath, O_RDWR);
  if (!file.ok() || !absl::SimpleAtoi(ReadAll(file->get(), kKiB).value_or(""), &score)) return;
  // Where /proc is read-only, the task runs all the same.
  WriteAll(file->get(), absl::StrCat(std::min(score + kOomScoreRaise, kHighestOomScore)))
      .IgnoreError();
}

std::string AdviceOnAFile(int error, const std::string& program) {
  if (absl::EndsWith(program, ".yaml") || absl::EndsWith(program, ".yml")) {
    return "a job file goes after -f";
  }
  if (access(program.c_str(), X_OK) != 0) {
    if (absl::EndsWith(program, ".py")) return "write " + Quoted("python " + program);
    return "put its interpreter before it, or make it executable with chmod +x";
  }
  if (!absl::StrContains(program, '/')) return "it is not on PATH, so put ./ before it";
  return error == ENOENT ? "the file is there, so check its #! line, which Windows line ends break"
                         : "";
}

// Says what a user should do about a command that cannot be run, or nothing. `error` is the errno
// with which exec refused `argv` in this process's directory.
std::string LaunchAdvice(int error, const std::vector<std::string>& argv) {
  const std::string& program = argv[0];
  if (error == E2BIG) return "no argument or variable may exceed 128 KiB";
  if (error != ENOENT && error != EACCES) return "";
  if (struct stat file{}; !program.empty() && stat(program.c_str(), &file) == 0) {
    return S_ISDIR(file.st_mode) ? "that is a directory" : AdviceOnAFile(error, program);
  }
  if (absl::StrContains(program, ' ')) return "a command runs with no shell, so use sh -c";
  if (program.find('=') < program.find('/')) return "set a variable with --env NAME=VALUE";
  if (std::ranges::count(argv, "--") > 0) {
    return "if the command should begin after the --, separate hosts by commas with no space, and "
           "quote an option's value that has spaces; otherwise check its name and PATH";
  }
  if (absl::StrContains(program, '/')) return "check that it is on that host, and --cwd";
  return "check its name and PATH, or activate its environment with --init";
}

absl::Status LaunchError(int error, absl::string_view what, const SpawnOptions& options,
                         absl::string_view advice) {
  return {error == ENOENT ? absl::StatusCode::kNotFound : absl::StatusCode::kFailedPrecondition,
          absl::StrCat("cannot ", what, " on ", options.host_name, ": ", std::strerror(error),
                       advice.empty() ? "" : "; ", advice)};
}

absl::Status EnterDirectory(const SpawnOptions& options, FileChild::Announce announce) {
  if (options.cwd.empty()) {
    // The program inherits the directory whatever this call says, but would hang in it unnamed.
    std::error_code ignored;
    announce(std::filesystem::current_path(ignored).native());
    std::filesystem::current_path(".", ignored);
    return absl::OkStatus();
  }
  announce(options.cwd);
  if (chdir(options.cwd.c_str()) == 0) return absl::OkStatus();
  const int error = errno;
  return LaunchError(
      error, absl::StrCat("enter the directory '", Printable(options.cwd), "'"), options,
      "make it there, copy it with 'muster run --sync', or choose another with --cwd");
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

// Returns only if the program could not be run.
absl::Status BecomeStep(const std::vector<std::string>& argv, const SpawnOptions& options,
                        int input, FileChild::Announce announce) {
  if (options.aside) {
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) dup2(input, fd);
  }
  MakeOutputBlocking();
  if (input >= 0) dup2(input, STDIN_FILENO);
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  for (const int cpu : options.cpus) CPU_SET(cpu, &cpus);
  if (!options.cpus.empty()) sched_setaffinity(0, sizeof cpus, &cpus);
  RaiseOomScore();
  if (options.prepare) RETURN_IF_ERROR(options.prepare(announce));
  RETURN_IF_ERROR(EnterDirectory(options, announce));

  const std::string& program = argv[0];
  announce(absl::StrContains(program, '/') ? program : program + " or of a directory on its PATH");
  // execvp() takes both PATH and the new environment from here.
  std::vector<char*> variables = PointIntoBlock(options.env);
  environ = variables.data();
  // Signals are still blocked, so this also discards one that has come since the fork.
  if (options.ignore_sigterm) signal(SIGTERM, SIG_IGN);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  const std::vector<char*> arguments = ExecArray(argv);
  execvp(program.c_str(), arguments.data());
  const int error = errno;
  return LaunchError(error, "run " + Quoted(program), options, LaunchAdvice(error, argv));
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

absl::StatusOr<FileChild> Spawn(const std::vector<std::string>& argv, const SpawnOptions& options,
                                int input) {
  absl::StatusOr<FileChild> child = FileChild::Fork(
      [&](FileChild::Announce announce) { return BecomeStep(argv, options, input, announce); },
      /*new_group=*/!options.aside);
  if (!child.ok()) return Annotate(child.status(), "on " + options.host_name);
  return child;
}

}  // namespace muster
