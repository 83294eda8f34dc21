#include "client/keeper/task_life.h"

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "base/diagnostics.h"
#include "base/file_wait.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "client/keeper/agent_files.h"
#include "client/keeper/shell.h"
#include "client/keeper/signal_delivery.h"
#include "client/keeper/spawn.h"
#include "client/keeper/traced_calls.h"
#include "client/keeper/usage_meter.h"
#include "proto/limits.h"

namespace muster {
namespace {

// The processes that a step leaves behind get this long to end by themselves, as `tee` does at the
// end of its input. After that, the tree is searched for new members this often.
constexpr absl::Duration kLeftoverInterval = absl::Milliseconds(100);
// A step that died of SIGTERM is not blamed if the keeper gets one too within this time.
constexpr absl::Duration kSharedSigtermWindow = absl::Milliseconds(100);
// The finalizer waits this long at most for the agent to take the tail of stderr.
constexpr absl::Duration kTailTimeout = absl::Seconds(2);
// While its task is being stopped, a finalizer has this long beyond the grace to start.
constexpr absl::Duration kFinalizerStartMargin = absl::Seconds(5);
// Most work on files is over within this time, so until then the child's announcements do not wake
// the keeper.
constexpr absl::Duration kQuickChildTime = absl::Milliseconds(20);
// A finalizer for which `ulimit -u` has no room is tried again this often.
constexpr absl::Duration kForkRetryInterval = absl::Milliseconds(50);

v1::Exit MakeExit(v1::Exit::Step step, int code, absl::string_view detail = "") {
  v1::Exit exit;
  exit.set_step(step);
  exit.set_code(code);
  if (!detail.empty()) exit.set_detail(Printable(detail));
  return exit;
}

v1::Exit CannotStart(v1::Exit::Step step, const absl::Status& why) {
  const bool gave_up = absl::IsDeadlineExceeded(why) || absl::IsAborted(why);
  return MakeExit(step,
                  gave_up                 ? kExitGaveUp
                  : absl::IsNotFound(why) ? kExitNotFound
                                          : kExitCannotRun,
                  why.message());
}

// Returns the time at which a limit that begins now ends. A limit of 0 is none.
absl::Time DeadlineIn(double seconds) {
  return seconds > 0 ? MonotonicNow() + absl::Seconds(seconds) : absl::InfiniteFuture();
}

class TaskLife {
 public:
  TaskLife(TaskSpec spec, KeeperContext& context, WarmStart& warm_start)
      : spec_(std::move(spec)),
        context_(context),
        warm_start_(warm_start),
        requests_(context.requests()),
        input_(context.TakeInput()),
        options_{.env = std::move(*spec_.mutable_env()),
                 .cwd = spec_.cwd(),
                 .cpus = {spec_.cpus().begin(), spec_.cpus().end()},
                 .host_name = spec_.host_name()},
        grace_(absl::Seconds(spec_.grace_s())),
        meter_(context, spec_.memory()),
        delivery_(context, spec_.signal_whole_group()) {
    options_.prepare = std::bind_front(&TaskLife::MakeScratch, this);
  }

  void Run() {
    std::optional<v1::Exit> exit = Prepare();
    if (!exit && AwaitPeers()) exit = RunCommand();
    if (exit) *state_.mutable_exit() = *std::move(exit);
    // The agent gets the exit now, unless ENDED follows at once.
    if (!context_.TreeIsGone() || !spec_.finalizer().empty()) Enter(v1::TaskState::FINALIZING);
    StopLeftovers(v1::Assignment::KILL, std::min(requests_.stopped_at, MonotonicNow()));
    context_.LiftLease();
    if (!spec_.finalizer().empty()) Finalize();
    Enter(v1::TaskState::ENDED);
  }

 private:
  bool Stopping() const { return requests_.want >= v1::Assignment::STOP; }

  void Enter(v1::TaskState::Phase phase) {
    VLOG(1) << "the task is " << v1::TaskState::Phase_Name(phase);
    state_.set_phase(phase);
    context_.Report(state_, std::exchange(error_file_, ""));
  }

  void Wait(absl::Time deadline, pollfd also = {.fd = -1}) {
    context_.Wait(deadline, also);
    if (!requests_.usage_wanted) return;
    requests_.usage_wanted = false;
    meter_.Sample(state_);
    context_.Report(state_);
  }

  // This runs in the process of the first step that starts.
  absl::Status MakeScratch(FileChild::Announce announce) const {
    announce(spec_.scratch());
    if (spec_.has_agent_files()) {
      const absl::Status restored = RestoreAgentFiles(spec_.agent_files());
      if (!restored.ok()) return absl::AbortedError(restored.message());
    }
    if (mkdir(spec_.scratch().c_str(), S_IRWXU) == 0 || errno == EEXIST) return absl::OkStatus();
    return absl::AbortedError(
        ErrnoError("cannot make ", spec_.scratch(), " on ", spec_.host_name()).message());
  }

  // Returns the failure, if there was one that no stop caused.
  std::optional<v1::Exit> Prepare() {
    if (spec_.init().empty() || Stopping()) return std::nullopt;
    v1::Exit exit = RunInit({spec_.init().begin(), spec_.init().end()});
    if (exit.code() == 0 || exit.induced()) return std::nullopt;
    return exit;
  }

  v1::Exit RunInit(const std::vector<std::string>& commands) {
    const absl::StatusOr<InitShell> shell = InitShell::Make(commands);
    if (!shell.ok()) return CannotStart(v1::Exit::INIT, shell.status());
    v1::Exit exit = RunStep(v1::Exit::INIT, v1::TaskState::INITIALIZING, shell->argv());
    const bool exported = shell->ImportExports(options_);
    const size_t begun = std::min(shell->CommandsBegun(), commands.size());
    if (begun == 0 || !exit.detail().empty()) return exit;
    const std::string last = Quoted(commands[begun - 1]);
    if (exit.code() != 0) {
      const std::string advice = InitAdvice(std::span(commands).first(begun));
      exit.set_detail(absl::StrCat("in ", last, advice.empty() ? "" : "; ", advice));
    } else if (!exported || begun < commands.size()) {
      exit.set_code(kExitGaveUp);
      exit.set_detail(absl::StrCat(last, " ended the shell that all init commands share, so ",
                                   exported ? "the later ones did not run" : "its exports are lost",
                                   "; leave out its exit or exec"));
    }
    return exit;
  }

  // Returns false if the task was stopped first.
  bool AwaitPeers() {
    if (requests_.want < v1::Assignment::RUN) Enter(v1::TaskState::READY);
    while (requests_.want < v1::Assignment::RUN) Wait(absl::InfiniteFuture());
    return !Stopping();
  }

  v1::Exit RunCommand() {
    requests_.signals.clear();
    v1::Exit exit =
        RunStep(v1::Exit::COMMAND, v1::TaskState::RUNNING,
                spec_.argv().empty() ? ShellArgv(spec_.shell_command())
                                     : std::vector(spec_.argv().begin(), spec_.argv().end()));
    warm_start_.CommandEnded();
    const bool killed_by_stop = exit.induced() && exit.signal() != 0;
    if (exit.code() != 0 && !killed_by_stop && !options_.prepare) error_file_ = ReadErrorFile();
    return exit;
  }

  // Returns nothing if there is no such file, as with most commands, or it cannot be read now.
  std::string ReadErrorFile() {
    const auto read = [&](FileChild::Announce announce) {
      announce(spec_.error_file());
      return ReadFile(spec_.error_file(), kMiB).value_or("");
    };
    // The time counts from the first call, so that AwaitChild() names a hang before it gives up.
    absl::Time deadline = absl::InfiniteFuture();
    const auto give_up_at = [&] {
      return deadline = std::min(deadline, MonotonicNow() + kHungAfter);
    };
    return RunInChild(read, give_up_at).value_or("");
  }

  // Returns the result of work on files, once its process has been reaped. See AwaitChild().
  absl::StatusOr<std::string> RunInChild(FileChild::Work work,
                                         absl::FunctionRef<absl::Time()> give_up_at) {
    ASSIGN_OR_RETURN(FileChild child, FileChild::Fork(work));
    ASSIGN_OR_RETURN(std::string result, AwaitChild(child, give_up_at));
    while (!context_.status()) Wait(absl::InfiniteFuture());
    return result;
  }

  // Returns the child's result, and names a mount on which it hangs. At the time that `give_up_at`
  // returns, which orders may change, it kills the child and fails with DEADLINE_EXCEEDED.
  absl::StatusOr<std::string> AwaitChild(FileChild& child,
                                         absl::FunctionRef<absl::Time()> give_up_at) {
    context_.Follow(child.pid());
    const absl::Time began = MonotonicNow();
    absl::Time tell_at = began + kHungAfter;
    // With no events asked for, a pipe reports only that its writer has gone.
    Wait(std::min(began + kQuickChildTime, give_up_at()), {.fd = child.fd()});
    while (!child.Read()) {
      const absl::Time now = MonotonicNow();
      const std::string hang = DescribeHang(child.path(), now - began);
      if (now >= tell_at) {
        tell_at = absl::InfiniteFuture();
        context_.ReportHang(absl::StrCat("on ", spec_.host_name(), ", ", hang));
      }
      if (now >= give_up_at()) {
        SendSignal(child.pid(), SIGKILL, hang);
        return absl::DeadlineExceededError(now - began >= kHungAfter ? hang : "it had not begun");
      }
      Wait(std::min(tell_at, give_up_at()), {.fd = child.fd(), .events = POLLIN});
    }
    return child.result();
  }

  // Returns once the program runs. See AwaitChild() for `give_up_at`.
  absl::StatusOr<pid_t> Start(v1::Exit::Step step, const std::vector<std::string>& argv,
                              absl::FunctionRef<absl::Time()> give_up_at) {
    const absl::Time timeout_at = DeadlineIn(spec_.start_timeout_s());
    const auto deadline = [&] { return std::min(timeout_at, give_up_at()); };
    const int input = step == v1::Exit::COMMAND ? input_.get() : -1;
    const auto start = [&](const SpawnOptions& options) -> absl::StatusOr<pid_t> {
      ASSIGN_OR_RETURN(FileChild child, Spawn(argv, options, input));
      RETURN_IF_ERROR(AwaitChild(child, deadline).status());
      options_.prepare = nullptr;
      VLOG(1) << "started " << v1::Exit::Step_Name(step) << " " << Quoted(argv[0]) << " as pid "
              << child.pid();
      return child.pid();
    };
    if (step != v1::Exit::COMMAND || !spec_.has_warm()) return start(options_);
    // A standby runs already, so another process has to make the task's files.
    const auto prepare = [&](FileChild::Announce announce) -> absl::StatusOr<std::string> {
      RETURN_IF_ERROR(options_.prepare(announce));
      return "";
    };
    if (options_.prepare) RETURN_IF_ERROR(RunInChild(prepare, deadline).status());
    options_.prepare = nullptr;
    return warm_start_.StartCommand(spec_, argv, options_, input, start);
  }

  // Runs init or the command until its first process has ended.
  v1::Exit RunStep(v1::Exit::Step step, v1::TaskState::Phase phase,
                   const std::vector<std::string>& argv) {
    const bool is_command = step == v1::Exit::COMMAND;
    // A stop lets a step that is about to run do so, and receive its signal.
    const absl::Time hung_at = MonotonicNow() + kHungAfter;
    const absl::StatusOr<pid_t> pid = Start(step, argv, [&] {
      if (requests_.want >= v1::Assignment::KILL) return absl::InfinitePast();
      return Stopping() ? std::min(hung_at, requests_.stopped_at + grace_) : absl::InfiniteFuture();
    });
    if (!pid.ok()) {
      v1::Exit exit = CannotStart(step, pid.status());
      if (!absl::IsDeadlineExceeded(pid.status()) || !Stopping()) return exit;
      exit.set_code(kExitSignalBase + requests_.stop_signal);
      exit.set_induced(true);
      return exit;
    }
    state_.set_pid(*pid);
    Enter(phase);

    bool induced = false;
    bool killed_after_grace = false;
    std::set<int> relayed_signals;
    std::string out_of_memory;
    while (!context_.status()) {
      for (const int signal : std::exchange(requests_.signals, {})) {
        if (!is_command) continue;
        delivery_.Relay(*pid, signal);
        relayed_signals.insert(signal);
      }
      const absl::Time kill_at = requests_.stopped_at + grace_;
      const bool forced = requests_.want >= v1::Assignment::KILL || MonotonicNow() >= kill_at;
      if (Stopping() && !forced && !induced) {
        delivery_.BeginStop(*pid, requests_.stop_signal, requests_.stop_reason);
      }
      induced = Stopping();
      if (requests_.abort_code != 0) {
        Kill("its MPI program has aborted");
        break;
      }
      out_of_memory = meter_.CheckLimit();
      if (forced || !out_of_memory.empty()) {
        killed_after_grace = forced && requests_.want < v1::Assignment::KILL;
        Kill(forced ? WhyForced(v1::Assignment::KILL) : out_of_memory);
        break;
      }
      Wait(std::min({kill_at, meter_.next_check(), delivery_.Advance(), warm_start_.Advance()}));
    }
    v1::Exit exit =
        requests_.abort_code != 0 ? MakeExit(step, requests_.abort_code) : Outcome(step);
    exit.set_induced(induced || SharesSigterm(exit));
    exit.set_killed_after_grace(killed_after_grace && exit.signal() == SIGKILL);
    exit.set_signal_relayed(relayed_signals.contains(exit.code() - kExitSignalBase));
    if (exit.code() != 0) exit.set_out_of_memory(out_of_memory);
    VLOG_IF(1, exit.signal() != 0 && !induced && out_of_memory.empty())
        << "the keeper had not stopped the task: unless it was relayed above, "
        << SignalName(exit.signal()) << " came from the kernel or another process";
    return exit;
  }

  // Slurm and systemd stop a job by sending SIGTERM to all its processes in turn, so a
  // step may die of it just before its keeper hears. That is no failure of the task.
  bool SharesSigterm(const v1::Exit& exit) {
    if (exit.code() != kExitSignalBase + SIGTERM) return requests_.terminated;
    const absl::Time deadline = MonotonicNow() + kSharedSigtermWindow;
    while (!requests_.terminated && MonotonicNow() < deadline) Wait(deadline);
    return requests_.terminated;
  }

  v1::Exit Outcome(v1::Exit::Step step) const {
    const std::optional<int> status = context_.status();
    if (!status) return MakeExit(step, kExitGaveUp, "it could not be killed");
    if (WIFEXITED(*status)) return MakeExit(step, WEXITSTATUS(*status));
    v1::Exit exit = MakeExit(step, kExitSignalBase + WTERMSIG(*status));
    exit.set_signal(WTERMSIG(*status));
    return exit;
  }

  absl::string_view WhyForced(v1::Assignment::Want forcing) const {
    return requests_.want >= forcing ? "the agent ordered a kill" : "the grace is over";
  }

  void Kill(absl::string_view why) {
    const std::vector<Process> survivors = context_.KillTree(why);
    if (!survivors.empty()) state_.add_problems(DescribeSurvivors(survivors));
  }

  // Sends SIGTERM once to each process that is left, and SIGKILL when the grace that began at
  // `since` is over or `forcing` is asked for.
  void StopLeftovers(v1::Assignment::Want forcing, absl::Time since) {
    const absl::Time ask_at =
        Stopping() ? absl::InfinitePast() : MonotonicNow() + kLeftoverInterval;
    while (!context_.TreeIsGone() && MonotonicNow() < ask_at) Wait(ask_at);

    const absl::Time kill_at = since + grace_;
    std::set<pid_t> asked;
    for (bool first = true; !context_.TreeIsGone();) {
      if (requests_.want >= forcing || MonotonicNow() >= kill_at) {
        Kill(WhyForced(forcing));
        return;
      }
      if (const absl::Time next_round = delivery_.Advance(); next_round < absl::InfiniteFuture()) {
        Wait(std::min(kill_at, next_round));
        continue;
      }
      for (const Process& process : context_.Tree()) {
        // What a leftover starts in order to clean up is its own to stop.
        const bool due =
            (first || process.parent == getpid()) && !delivery_.WasAskedToStop(process);
        if (due && asked.insert(process.pid).second) {
          AskToStop(process.pid, SIGTERM, "its step has ended and left it behind");
        }
      }
      first = false;
      Wait(std::min(kill_at, MonotonicNow() + kLeftoverInterval));
    }
  }

  // Waits for the agent, so that the finalizer's output stays out of the tail in the verdict.
  void AwaitTailTaken() {
    const absl::Time deadline = MonotonicNow() + kTailTimeout;
    while (!requests_.tail_taken && context_.agent_alive() && MonotonicNow() < deadline) {
      Wait(deadline);
    }
  }

  void Finalize() {
    if (state_.exit().code() != 0) AwaitTailTaken();
    const bool stopped = !state_.has_exit() || state_.exit().induced();
    const int code =
        state_.has_exit() ? state_.exit().code() : kExitSignalBase + requests_.stop_signal;
    AppendVariable(options_.env, "MUSTER_EXIT_CODE", absl::StrCat(code));
    AppendVariable(options_.env, "MUSTER_RESULT",
                   stopped     ? "stopped"
                   : code == 0 ? "succeeded"
                               : "failed");
    options_.ignore_sigterm = spec_.finalizer_ignores_sigterm();
    v1::Exit exit = RunFinalizer();
    if (exit.code() != 0) *state_.mutable_finalizer() = std::move(exit);
    delivery_.ForgetStop();
    StopLeftovers(v1::Assignment::ABANDON, MonotonicNow());
  }

  absl::Status StartFinalizer(absl::Time deadline) {
    const absl::Time began = MonotonicNow();
    const auto give_up_at = [&] {
      if (requests_.want >= v1::Assignment::ABANDON) return absl::InfinitePast();
      return std::min(deadline,
                      std::max(began, requests_.stopped_at + grace_) + kFinalizerStartMargin);
    };
    while (true) {
      absl::Status status =
          Start(v1::Exit::FINALIZER, ShellArgv(spec_.finalizer()), give_up_at).status();
      // Other tasks may have used up the limit on processes, and may yet be stopped.
      const absl::Time retry_until = std::min(give_up_at(), began + grace_ + kFinalizerStartMargin);
      if (!absl::IsUnavailable(status) || MonotonicNow() >= retry_until) return status;
      Wait(MonotonicNow() + kForkRetryInterval);
    }
  }

  v1::Exit RunFinalizer() {
    const auto abandoned = [&] { return requests_.want >= v1::Assignment::ABANDON; };
    const auto cut_short = [&](absl::string_view why) {
      v1::Exit exit = MakeExit(v1::Exit::FINALIZER, kExitGaveUp, why);
      exit.set_induced(abandoned());
      return exit;
    };
    if (abandoned()) return cut_short("it was not run, because the stop was forced");
    const absl::Duration limit = absl::Seconds(spec_.finalizer_timeout_s());
    const absl::Time deadline = DeadlineIn(spec_.finalizer_timeout_s());
    if (const absl::Status started = StartFinalizer(deadline); !started.ok()) {
      v1::Exit exit = CannotStart(v1::Exit::FINALIZER, started);
      exit.set_induced(abandoned());
      return exit;
    }
    while (!context_.status() && !abandoned() && MonotonicNow() < deadline) Wait(deadline);
    if (context_.status()) return Outcome(v1::Exit::FINALIZER);
    Kill(abandoned() ? "the agent abandoned the finalizer" : "the finalizer has timed out");
    if (abandoned()) return cut_short("it was killed, because the stop was forced");
    return cut_short(
        absl::StrCat("it was killed at its --finalizer-timeout of ", HumanDuration(limit)));
  }

  TaskSpec spec_;
  KeeperContext& context_;
  WarmStart& warm_start_;
  Requests& requests_;
  const Fd input_;
  SpawnOptions options_;
  const absl::Duration grace_;
  UsageMeter meter_;
  SignalDelivery delivery_;
  v1::TaskState state_;
  // The next change of phase takes this to the agent.
  std::string error_file_;
};

}  // namespace

void RunTask(TaskSpec spec, KeeperContext& context, WarmStart& warm_start) {
  TaskLife(std::move(spec), context, warm_start).Run();
}

}  // namespace muster
