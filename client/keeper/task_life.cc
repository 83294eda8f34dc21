#include "client/keeper/task_life.h"

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iterator>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "client/keeper/error_file.h"
#include "client/keeper/scratch.h"
#include "client/keeper/shell.h"
#include "client/keeper/spawn.h"
#include "client/keeper/usage_meter.h"
#include "proto/limits.h"

namespace muster {
namespace {

// What a step leaves gets this long to end by itself, as `tee` does at the end of
// its input. After that it is searched for new members this often.
constexpr double kLeftoverRoundS = 0.1;

std::vector<std::string> TakeStrings(google::protobuf::RepeatedPtrField<std::string>& field) {
  return {std::make_move_iterator(field.begin()), std::make_move_iterator(field.end())};
}

v1::Exit MakeExit(v1::Exit::Step step, int code, absl::string_view detail = "") {
  v1::Exit exit;
  exit.set_step(step);
  exit.set_code(code);
  if (!detail.empty()) exit.set_detail(Printable(detail));
  return exit;
}

v1::Exit CannotStart(v1::Exit::Step step, const absl::Status& why) {
  return MakeExit(step, absl::IsNotFound(why) ? kExitNotFound : kExitCannotRun, why.message());
}

// A process that was paused can act on the signal only once it is continued.
void AskToStop(pid_t target, int signal) {
  kill(target, signal);
  kill(target, SIGCONT);
}

class TaskLife {
 public:
  TaskLife(TaskSpec spec, Post& post)
      : spec_(std::move(spec)),
        post_(post),
        demands_(post.demands()),
        input_(post.TakeInput()),
        surroundings_{.env = std::move(*spec_.mutable_env()),
                      .cwd = spec_.cwd(),
                      .cpus = {spec_.cpus().begin(), spec_.cpus().end()},
                      .host_name = spec_.host_name()},
        meter_(post, spec_.memory()) {}

  void Run() {
    std::optional<v1::Exit> exit = Prepare();
    if (!exit && AwaitPeers()) exit = RunCommand();
    if (exit) *state_.mutable_exit() = *std::move(exit);
    if (!post_.TreeIsGone() || !spec_.finalizer().empty()) Enter(v1::TaskState::FINALIZING);
    StopLeftovers(v1::Assignment::KILL, std::min(demands_.stopped_at, MonotonicSeconds()));
    if (!spec_.finalizer().empty()) Finalize();
    Enter(v1::TaskState::ENDED);
    RemoveScratch(spec_.scratch());
  }

 private:
  bool Stopping() const { return demands_.want >= v1::Assignment::STOP; }

  void Enter(v1::TaskState::Phase phase) {
    state_.set_phase(phase);
    post_.Report(state_);
  }

  void Wait(double deadline) {
    post_.Wait(deadline);
    if (!std::exchange(demands_.usage_wanted, false)) return;
    meter_.Sample(state_);
    post_.Report(state_);
  }

  // Returns the failure, if there was one that no stop caused.
  std::optional<v1::Exit> Prepare() {
    if (mkdir(spec_.scratch().c_str(), S_IRWXU) != 0) {
      const absl::Status why =
          ErrnoError("cannot make ", spec_.scratch(), " on ", spec_.host_name());
      return MakeExit(v1::Exit::COMMAND, kExitGaveUp, why.message());
    }
    if (spec_.init().empty() || Stopping()) return std::nullopt;
    v1::Exit exit = RunInit(TakeStrings(*spec_.mutable_init()));
    if (exit.code() == 0 || exit.induced()) return std::nullopt;
    return exit;
  }

  v1::Exit RunInit(const std::vector<std::string>& commands) {
    const absl::StatusOr<InitShell> shell = InitShell::Make(commands);
    if (!shell.ok()) return CannotStart(v1::Exit::INIT, shell.status());
    v1::Exit exit = RunStep(v1::Exit::INIT, v1::TaskState::INITIALIZING, shell->argv());
    const bool exported = shell->Harvest(surroundings_);
    const size_t begun = std::min(shell->Begun(), commands.size());
    if (begun == 0 || !exit.detail().empty()) return exit;
    const std::string last = Quoted(commands[begun - 1]);
    if (exit.code() != 0) {
      exit.set_detail(absl::StrCat("in ", last));
    } else if (!exported || begun < commands.size()) {
      exit.set_code(kExitGaveUp);
      exit.set_detail(absl::StrCat(last, " ended the shell that all init commands share, so ",
                                   exported ? "the later ones did not run" : "its exports are lost",
                                   "; leave out its exit or exec"));
    }
    return exit;
  }

  // False if the task was stopped first.
  bool AwaitPeers() {
    if (demands_.want < v1::Assignment::RUN) Enter(v1::TaskState::READY);
    while (demands_.want < v1::Assignment::RUN) Wait(kNever);
    return !Stopping();
  }

  v1::Exit RunCommand() {
    demands_.signals.clear();
    v1::Exit exit = RunStep(v1::Exit::COMMAND, v1::TaskState::RUNNING,
                            spec_.argv().empty() ? ShellArgv(spec_.shell_command())
                                                 : TakeStrings(*spec_.mutable_argv()));
    if (exit.code() != 0) {
      exit.set_error_file(ErrorFileMessage(ReadFile(spec_.error_file(), kMiB).value_or("")));
    }
    return exit;
  }

  // Runs init or the command until its first process has ended.
  v1::Exit RunStep(v1::Exit::Step step, v1::TaskState::Phase phase,
                   const std::vector<std::string>& argv) {
    const bool is_command = step == v1::Exit::COMMAND;
    const absl::StatusOr<pid_t> pid = Spawn(argv, surroundings_, is_command ? input_.get() : -1);
    if (!pid.ok()) return CannotStart(step, pid.status());
    post_.Follow(*pid);
    state_.set_pid(*pid);
    Enter(phase);

    bool induced = false;
    std::string out_of_memory;
    while (!post_.status()) {
      for (const int signal : std::exchange(demands_.signals, {})) {
        if (is_command) kill(-*pid, signal);
      }
      const double kill_at = demands_.stopped_at + spec_.grace_s();
      const bool forced = demands_.want >= v1::Assignment::KILL || MonotonicSeconds() >= kill_at;
      if (Stopping() && !forced && !induced) {
        stopped_group_ = *pid;
        AskToStop(-*pid, demands_.stop_signal);
      }
      induced = Stopping();
      out_of_memory = meter_.CheckLimit();
      if (forced || !out_of_memory.empty()) {
        Kill();
        break;
      }
      Wait(std::min(kill_at, meter_.next_check()));
    }
    v1::Exit exit = Outcome(step);
    exit.set_induced(induced || SharesSigterm(exit));
    if (exit.code() != 0) exit.set_out_of_memory(out_of_memory);
    return exit;
  }

  // Slurm and systemd stop a job by sending SIGTERM to all its processes in turn, so a
  // step may die of it just before its keeper hears. That is no failure of the task.
  bool SharesSigterm(const v1::Exit& exit) {
    const double deadline = exit.code() == kExitSignalBase + SIGTERM ? MonotonicSeconds() + 0.1 : 0;
    while (!demands_.terminated && MonotonicSeconds() < deadline) Wait(deadline);
    return demands_.terminated;
  }

  v1::Exit Outcome(v1::Exit::Step step) const {
    const std::optional<int> status = post_.status();
    if (!status) return MakeExit(step, kExitGaveUp, "it could not be killed");
    if (WIFEXITED(*status)) return MakeExit(step, WEXITSTATUS(*status));
    v1::Exit exit = MakeExit(step, kExitSignalBase + WTERMSIG(*status));
    exit.set_signal(WTERMSIG(*status));
    return exit;
  }

  void Kill() {
    const std::vector<Process> survivors = post_.KillTree();
    if (!survivors.empty()) state_.add_problems(DescribeSurvivors(survivors));
  }

  // Whether the stop signal has reached it already. A shell's background jobs
  // ignore SIGINT, so for them that one does not count.
  bool WasAskedToStop(const Process& process) const {
    return process.group == stopped_group_ &&
           (process.ignored_signals >> (demands_.stop_signal - 1) & 1) == 0;
  }

  // Sends SIGTERM to each once, and SIGKILL when the grace that began at `since` is
  // over or `forcing` is demanded.
  void StopLeftovers(v1::Assignment::Want forcing, double since) {
    const double ask_at = Stopping() ? 0 : MonotonicSeconds() + kLeftoverRoundS;
    while (!post_.TreeIsGone() && MonotonicSeconds() < ask_at) Wait(ask_at);

    const double kill_at = since + spec_.grace_s();
    std::set<pid_t> asked;
    for (bool first = true; !post_.TreeIsGone(); first = false) {
      if (demands_.want >= forcing || MonotonicSeconds() >= kill_at) return Kill();
      for (const Process& process : post_.Tree()) {
        // What a leftover starts in order to clean up is its own to stop.
        const bool due = (first || process.parent == getpid()) && !WasAskedToStop(process);
        if (due && asked.insert(process.pid).second) AskToStop(process.pid, SIGTERM);
      }
      Wait(std::min(kill_at, MonotonicSeconds() + kLeftoverRoundS));
    }
  }

  // Keeps the finalizer's words out of the verdict. A paused agent is not awaited.
  void AwaitTailTaken() {
    const double deadline = MonotonicSeconds() + 2;
    while (!demands_.tail_taken && post_.agent_alive() && MonotonicSeconds() < deadline)
      Wait(deadline);
  }

  void Finalize() {
    if (state_.exit().code() != 0) AwaitTailTaken();
    const bool stopped = !state_.has_exit() || state_.exit().induced();
    const int code =
        state_.has_exit() ? state_.exit().code() : kExitSignalBase + demands_.stop_signal;
    AppendVariable(surroundings_.env, "MUSTER_EXIT_CODE", absl::StrCat(code));
    AppendVariable(surroundings_.env, "MUSTER_RESULT",
                   stopped     ? "stopped"
                   : code == 0 ? "succeeded"
                               : "failed");
    v1::Exit exit = RunFinalizer();
    if (exit.code() != 0) *state_.mutable_finalizer() = std::move(exit);
    stopped_group_ = 0;
    StopLeftovers(v1::Assignment::ABANDON, MonotonicSeconds());
  }

  v1::Exit RunFinalizer() {
    const auto abandoned = [&] { return demands_.want >= v1::Assignment::ABANDON; };
    const auto cut_short = [&](absl::string_view why) {
      v1::Exit exit = MakeExit(v1::Exit::FINALIZER, kExitGaveUp, why);
      exit.set_induced(abandoned());
      return exit;
    };
    if (abandoned()) return cut_short("it was not run, because the stop was forced");
    const absl::StatusOr<pid_t> pid = Spawn(ShellArgv(spec_.finalizer()), surroundings_);
    if (!pid.ok()) return CannotStart(v1::Exit::FINALIZER, pid.status());
    post_.Follow(*pid);

    const double limit = spec_.finalizer_timeout_s();
    const double deadline = limit > 0 ? MonotonicSeconds() + limit : kNever;
    while (!post_.status() && !abandoned() && MonotonicSeconds() < deadline) Wait(deadline);
    if (post_.status()) return Outcome(v1::Exit::FINALIZER);
    Kill();
    if (abandoned()) return cut_short("it was killed, because the stop was forced");
    return cut_short(absl::StrCat("it was killed at its --finalizer-timeout of ",
                                  HumanDuration(absl::Seconds(limit))));
  }

  TaskSpec spec_;
  Post& post_;
  Demands& demands_;
  const Fd input_;
  Surroundings surroundings_;
  UsageMeter meter_;
  v1::TaskState state_;
  pid_t stopped_group_ = 0;
};

}  // namespace

void LiveTask(TaskSpec spec, Post& post) { TaskLife(std::move(spec), post).Run(); }

}  // namespace muster
