#include "tools/run/run_job.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <memory>
#include <optional>
#include <utility>

#include "base/console.h"
#include "base/diagnostics.h"
#include "base/file_wait.h"
#include "base/random_id.h"
#include "base/signal_reader.h"
#include "base/status.h"
#include "client/own_verdict.h"
#include "client/signal_policy.h"
#include "proto/limits.h"
#include "tools/run/foreground.h"
#include "tools/run/on_end.h"
#include "tools/run/supervisor.h"
#include "tools/run/take_code.h"

namespace muster {
namespace {

// Returns where the supervisor and the agents write their diagnostics. A detached job must not
// hold the caller's stderr open, so it gets a file in the working directory.
absl::StatusOr<Fd> OpenSupervisorDiagnostics(const RunRequest& request, const std::string& job_id) {
  if (!IsDebugging()) return OpenFile("/dev/null", O_WRONLY);
  if (!request.plan.launch.detach) return Fd(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
  const std::string path = absl::StrCat("muster-", job_id, ".debug");
  Say(absl::StrCat("the detached job's diagnostics go to ", path));
  return OpenFile(path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND);
}

// What `muster run` takes from the file system before it forks.
struct Prepared {
  RunSetup setup;
  Fd diagnostics;
};

absl::StatusOr<Prepared> PrepareRun(RunRequest request, const std::string& job_id) {
  const FileWait wait =
      request.WaitFor(request.ticket_path.empty() ? StateDir::PreferredPath(request.state_dir)
                                                  : request.ticket_path);
  const auto shared = std::make_shared<RunRequest>(std::move(request));
  return RunFileWork<Prepared>(wait, [shared, job_id]() -> absl::StatusOr<Prepared> {
    ASSIGN_OR_RETURN(Fd diagnostics, OpenSupervisorDiagnostics(*shared, job_id));
    ASSIGN_OR_RETURN(RunSetup setup, RunSetup::Prepare(std::move(*shared), job_id));
    return Prepared{std::move(setup), std::move(diagnostics)};
  });
}

// Returns the error, or the exit status if a signal has ended a wait for a file system.
absl::StatusOr<int> FailBeforeLaunch(const absl::Status& error) {
  if (!absl::IsCancelled(error)) return error;
  Say(error.message());
  return kExitSignalBase + AwaitSignal(HeededStopSignals(IsIgnored), absl::ZeroDuration());
}

// Sets `seen_end` as Foreground::seen_end() does.
absl::StatusOr<int> LaunchAndShow(RunRequest request, const SignalPolicy& policy,
                                  const std::string& job_id, const OnEnd* on_end,
                                  std::optional<v1::Verdict>& seen_end) {
  // Any signal ends this step at once, even on a hung mount.
  UnblockSignals(policy.HeededSignals(IsIgnored));
  RETURN_IF_ERROR(TakeCode(request, job_id));
  BlockSignals(policy.HeededSignals(IsIgnored));
  ASSIGN_OR_RETURN(Pipe foreground_ends, MakePipe());
  ASSIGN_OR_RETURN(Pipe supervisor_ends, MakePipe());
  std::swap(foreground_ends.write, supervisor_ends.write);
  absl::StatusOr<Prepared> prepared = PrepareRun(std::move(request), job_id);
  if (!prepared.ok()) return FailBeforeLaunch(prepared.status());
  auto& [setup, diagnostics] = *prepared;

  const pid_t supervisor = fork();
  if (supervisor < 0) return ErrnoError("cannot start the job's supervisor");
  if (supervisor == 0) {
    foreground_ends = {};
    Supervise(setup, std::move(supervisor_ends), std::move(diagnostics), on_end);
  }
  VLOG(1) << "the supervisor of job " << job_id << " is pid " << supervisor;
  supervisor_ends = {};
  // If the supervisor dies, this process adopts its agents and can wait for them.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  // It lives until the process exits: see its header.
  static auto* const foreground =
      new Foreground(std::move(setup), policy, supervisor, std::move(foreground_ends));
  absl::StatusOr<int> result = foreground->Run();
  seen_end = foreground->seen_end();
  return result;
}

}  // namespace

absl::StatusOr<int> RunJob(RunRequest request) {
  SetDiagnosticsSource("run");
  signal(SIGCHLD, SIG_DFL);
  const std::string job_id = RandomId(/*bytes=*/6);
  const auto& mapping = request.plan.common.signal_map();
  const SignalPolicy policy({mapping.begin(), mapping.end()});
  BlockSignals(policy.HeededSignals(IsIgnored));
  signal(SIGPIPE, SIG_IGN);
  std::optional<OnEnd> on_end;
  if (!request.plan.launch.on_end.empty() && !request.plan.policy().dry_run()) {
    absl::StatusOr<OnEnd> started = OnEnd::Start(request, job_id);
    if (!started.ok()) return FailBeforeLaunch(started.status());
    on_end = *std::move(started);
  }
  std::optional<v1::Verdict> seen_end;
  absl::StatusOr<int> result =
      LaunchAndShow(std::move(request), policy, job_id, on_end ? &*on_end : nullptr, seen_end);
  if (!result.ok()) {
    seen_end = OwnVerdict(v1::Verdict::LAUNCH_FAILED, ExitCodeOfError(result.status()),
                          result.status().message());
  }
  if (on_end && seen_end) on_end->RunAndShow(*seen_end);
  return result;
}

}  // namespace muster
