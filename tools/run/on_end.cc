#include "tools/run/on_end.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/console.h"
#include "base/diagnostics.h"
#include "base/file_wait.h"
#include "base/process.h"
#include "base/signal_reader.h"
#include "base/spawn_attributes.h"
#include "base/status.h"
#include "client/keeper/shell.h"
#include "client/own_verdict.h"
#include "client/signal_policy.h"
#include "deploy/launch/session/child_processes.h"
#include "proto/limits.h"
#include "service/storage/job_files.h"

namespace muster {
namespace {

constexpr char kOnEndDirectory[] = "on-end";
constexpr absl::Duration kOnEndPollInterval = absl::Milliseconds(10);
constexpr absl::Duration kOnEndNoticeDelay = absl::Seconds(2);

absl::StatusOr<v1::Verdict> LookUpVerdict(const RunRequest& request, const StateDir& state,
                                          const std::string& job_id) {
  if (request.ticket_path.empty()) {
    ASSIGN_OR_RETURN(const StoredJob stored, ReadStoredJob(state, job_id, /*brief=*/true));
    if (stored.status.has_verdict()) return stored.status.verdict();
    return absl::UnavailableError("its server is gone, so its end was not recorded");
  }
  // A job on a standing server may outlive its supervisor.
  ASSIGN_OR_RETURN(const Ticket ticket, ReadTicket(request.ticket_path));
  const absl::Duration window = absl::Seconds(request.plan.common.reconnect_window_s());
  ASSIGN_OR_RETURN(const v1::JobStatus job,
                   Client(ticket, {.job = job_id, .patience = window}).AwaitEnd());
  return job.verdict();
}

// The process has one thread, so it may change its own variables.
void SetOnEndJobVariables(const RunRequest& request, const std::string& job_id) {
  setenv("MUSTER_JOB", job_id.c_str(), 1);
  setenv("MUSTER_JOB_NAME", request.plan.name.c_str(), 1);
  for (const char* stale :
       {"MUSTER_RESULT", "MUSTER_EXIT_CODE", "MUSTER_VERDICT", "MUSTER_ATTEMPT", "MUSTER_TICKET"}) {
    unsetenv(stale);
  }
  // With these, a `muster` command in it finds the job, also after a `cd`.
  const auto set_path = [](const char* name, const std::string& path) {
    std::error_code error;
    const std::filesystem::path whole = std::filesystem::absolute(path, error);
    if (!path.empty()) setenv(name, error ? path.c_str() : whole.c_str(), 1);
  };
  set_path("MUSTER_TICKET", request.ticket_path);
  set_path("MUSTER_STATE_DIR", request.state_dir);
}

std::vector<std::string> OnEndEnvironment(const v1::Verdict& verdict,
                                          const JobReference& reference) {
  const std::string whole = FormatVerdict(verdict, reference);
  absl::string_view text = absl::StripAsciiWhitespace(absl::StripPrefix(whole, "muster: "));
  if (verdict.result() == v1::Verdict::SUCCEEDED && text.empty()) text = "the job succeeded";
  // Linux limits a variable to 128 KiB.
  constexpr size_t kLongestText = 64 * kKiB;
  std::vector<std::string> variables = {
      "MUSTER_RESULT=" + absl::AsciiStrToLower(v1::Verdict::Result_Name(verdict.result())),
      absl::StrCat("MUSTER_EXIT_CODE=", verdict.exit_code()),
      absl::StrCat("MUSTER_VERDICT=", text.substr(0, kLongestText))};
  for (char** entry = environ; *entry != nullptr; ++entry) variables.emplace_back(*entry);
  return variables;
}

absl::Status RunOnEndCommand(const std::string& command,
                             const std::vector<std::string>& variables) {
  const SpawnAttributes attributes;
  const std::vector<std::string> argv = ShellArgv(command);
  pid_t pid = 0;
  const int error = posix_spawn(&pid, argv[0].c_str(), nullptr, attributes.get(),
                                ExecArray(argv).data(), ExecArray(variables).data());
  errno = error;
  int status = 0;
  if (error != 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0) {
    return ErrnoError("cannot run --on-end");
  }
  if (status == 0) return absl::OkStatus();
  return absl::UnknownError(absl::StrCat("--on-end ", DescribeShellStatus(ShellStatus(status))));
}

// Its stdin is the pipe, which is at its end when the command runs. Its other two are the log.
[[noreturn]] void AwaitEndAndRun(const RunRequest& request, const StateDir& state,
                                 const std::string& job_id) {
  prctl(PR_SET_NAME, "muster-on-end");
  SetDiagnosticsSource("on-end");
  SetOnEndJobVariables(request, job_id);
  v1::Verdict verdict;
  // What cannot be read is as good as no verdict.
  const std::string sent = ReadAll(STDIN_FILENO, 64 * kMiB).value_or("");
  if (sent.empty() || !verdict.ParseFromString(sent)) {
    const absl::StatusOr<v1::Verdict> found = LookUpVerdict(request, state, job_id);
    const absl::string_view why = absl::IsNotFound(found.status())
                                      ? "'muster run' was ended before it had made the job"
                                      : found.status().message();
    verdict = found.value_or(OwnVerdict(v1::Verdict::SERVER_LOST, kExitGaveUp, why));
  }
  const absl::Status status = RunOnEndCommand(
      request.plan.launch.on_end, OnEndEnvironment(verdict, {job_id, request.LocatorWords()}));
  if (!status.ok()) Say(status.message());
  if (lseek(STDOUT_FILENO, 0, SEEK_END) == 0) unlink(OnEndLogPath(state, job_id).c_str());
  _exit(0);
}

}  // namespace

std::string OnEndLogPath(const StateDir& state, const std::string& job_id) {
  return state.File(absl::StrCat(kOnEndDirectory, "/", job_id, ".log"));
}

absl::StatusOr<OnEnd> OnEnd::Start(const RunRequest& request, const std::string& job_id) {
  OnEnd on_end;
  const auto make_log = [chosen = request.state_dir, job_id]() -> absl::StatusOr<StateDir> {
    ASSIGN_OR_RETURN(StateDir state, StateDir::Make(chosen));
    RETURN_IF_ERROR(MakeDirectories(state.File(kOnEndDirectory)));
    RETURN_IF_ERROR(OpenFile(OnEndLogPath(state, job_id), O_WRONLY | O_CREAT).status());
    return state;
  };
  ASSIGN_OR_RETURN(
      const StateDir state,
      RunFileWork<StateDir>(request.WaitFor(StateDir::PreferredPath(request.state_dir)), make_log));
  on_end.log_path_ = OnEndLogPath(state, job_id);
  ASSIGN_OR_RETURN(Pipe pipe, MakePipe());
  on_end.pid_ = fork();
  if (on_end.pid_ < 0) return ErrnoError("cannot start the process for --on-end");
  if (on_end.pid_ == 0) {
    setsid();
    dup2(pipe.read.get(), STDIN_FILENO);
    // The output goes to a file, so that no closed terminal or slow reader can hinder the command.
    // Only this process holds it open, since even closing a file waits for a mount that hangs.
    Fd log = OpenFile(on_end.log_path_, O_WRONLY | O_APPEND).value_or(Fd());
    if (!log.valid()) log.Reset(open("/dev/null", O_WRONLY));
    dup2(log.get(), STDOUT_FILENO);
    dup2(log.get(), STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    AwaitEndAndRun(request, state, job_id);
  }
  on_end.verdict_pipe_ = std::move(pipe.write);
  return on_end;
}

void OnEnd::SendVerdict(const v1::Verdict& verdict) const {
  LOG_IF_ERROR(Annotate(WriteAll(verdict_pipe_.get(), verdict.SerializeAsString()),
                        "cannot pass the verdict to --on-end"));
}

void OnEnd::RunAndShow(const v1::Verdict& verdict) {
  SendVerdict(verdict);
  verdict_pipe_.Reset();
  UnblockSignals(HeededStopSignals(IsIgnored));
  const absl::StatusOr<Fd> log =
      RunFileWork<Fd>({.path = log_path_, .timeout = kHungAfter},
                      [path = log_path_] { return OpenFile(path, O_RDONLY); });
  // The file is gone if the command has ended already, and printed nothing.
  if (absl::IsNotFound(log.status())) return;
  if (!log.ok()) {
    Say(absl::StrCat("the output of --on-end is not shown: ", log.status().message()));
    return;
  }
  absl::Time notice_at = MonotonicNow() + kOnEndNoticeDelay;
  bool all_shown = true;
  for (bool ended = false; !ended;) {
    absl::SleepFor(kOnEndPollInterval);
    ended = waitpid(pid_, nullptr, WNOHANG) != 0;
    const absl::StatusOr<std::string> output = ReadAll(log->get(), 64 * kMiB);
    all_shown &= output.ok() && WriteAll(STDERR_FILENO, *output).ok();
    if (ended || MonotonicNow() < notice_at) continue;
    notice_at = absl::InfiniteFuture();
    Say("waiting for --on-end; Ctrl-C leaves it running");
  }
  if (all_shown) unlink(log_path_.c_str());
}

}  // namespace muster
