#include "deploy/launch/exec/remote_command.h"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/diagnostics.h"
#include "base/event_loop.h"
#include "base/file_wait.h"
#include "base/process.h"
#include "base/status.h"
#include "base/text.h"
#include "base/work_queue.h"
#include "client/agent/host/inherited_variables.h"
#include "client/keeper/keeper.h"
#include "client/keeper/keeper.pb.h"
#include "client/keeper/process_tree.h"
#include "client/keeper/scratch.h"
#include "client/keeper/spawn.h"
#include "proto/limits.h"

namespace muster {
namespace {

// The command's pipes are left unread while this much of its output has yet to be shown.
constexpr int64_t kMostUnshownBytes = 512 * kKiB;
// The working and the temporary directory may each be silent for this long before the command
// starts. It is short, because people run commands to find out what is wrong with a host.
constexpr absl::Duration kDirectoryTimeout = absl::Seconds(5);

// Its thread stays blocked on the link, so the process exits without destroying it.
class RemoteCommand {
 public:
  RemoteCommand(const LaunchRequest& request, LauncherLink& link)
      : request_(request), program_(request.plan().programs(0)), link_(link) {}

  // Returns once the command's whole tree has gone, and all its output is sent.
  absl::Status Run() {
    const FileWait wait = {.path = PreferredScratchParent(), .timeout = kDirectoryTimeout};
    ASSIGN_OR_RETURN(scratch_root_, RunFileWork<std::string>(wait, MakeScratchRoot));
    ASSIGN_OR_RETURN(keeper_, ForkKeeper({.scratch_root = scratch_root_,
                                          .open_files = OpenFileLimit().rlim_cur}));
    KeeperOrder order;
    *order.mutable_start() = MakeTask();
    order.set_want(v1::Assignment::RUN);
    order.set_last_task(true);
    keeper_readable_ = loop_.OnReadable(keeper_.socket.fd(), [this] { HearKeeper(); });
    TellKeeper(order);
    WatchOutput();
    listener_.Post([this] { HearLauncher(); });
    const double timeout_s = request_.exec().timeout_s();
    const EventLoop::Subscription timeout =
        loop_.After(timeout_s > 0 ? absl::Seconds(timeout_s) : absl::InfiniteDuration(), [this] {
          end_.set_timed_out(!end_.has_exit());
          Stop(SIGTERM);
        });
    loop_.RunUntil([this] { return ended_ || !keeper_.socket.open(); });
    if (!ended_) KillProcesses(Descendants(getpid()), "its keeper was lost");
    for (const bool is_stderr : {false, true}) {
      // This many reads empty the largest pipe, and still end if a survivor never stops writing.
      constexpr int kMostReads = 32;
      for (int i = 0; i < kMostReads && PassOnOutput(is_stderr); ++i) continue;
    }
    return ended_ ? absl::OkStatus() : absl::AbortedError("its keeper was killed");
  }

  void SendEnd(const absl::Status& status) {
    if (!status.ok()) {
      end_.mutable_exit()->set_code(kExitGaveUp);
      end_.mutable_exit()->set_detail(Printable(status.message()));
    }
    if (!scratch_root_.empty()) CleanUp();
    AgentMessage message;
    *message.mutable_exec()->mutable_end() = end_;
    link_.Send(message);
  }

 private:
  void CleanUp() {
    const FileWait wait = {.path = scratch_root_, .timeout = kHungAfter};
    const absl::StatusOr<bool> has_files =
        RunFileWork<bool>(wait, [root = scratch_root_, stand_in = stand_in_directory_] {
          // Only root can have written there.
          if (!stand_in.empty() && rmdir(stand_in.c_str()) != 0 && errno != ENOENT) return true;
          RemoveScratch(root);
          return false;
        });
    if (!has_files.ok()) {
      end_.add_notes(absl::StrCat("a scratch directory is left: ", has_files.status().message()));
    } else if (*has_files) {
      end_.add_notes(absl::StrCat("what it wrote is in ", stand_in_directory_));
    }
  }

  // A command such as nvidia-smi should work from any directory. But in the home directory, a
  // relative path would reach files that the user did not mean.
  std::string ChooseDirectory() {
    const std::string& wanted = program_.cwd();
    if (!request_.exec().cwd_is_default()) return wanted;
    const absl::Status entered =
        RunFileWork({.path = wanted, .timeout = kDirectoryTimeout}, [wanted] {
          if (access(wanted.c_str(), X_OK) == 0) return absl::OkStatus();
          return absl::NotFoundError("cannot enter " + Quoted(wanted));
        });
    if (entered.ok()) return wanted;
    end_.add_notes(absl::StrCat(entered.message(),
                                ", so it ran in an empty directory; choose one with --cwd"));
    stand_in_directory_ = scratch_root_ + "/empty";
    // If this fails, the keeper says that it cannot enter the directory.
    LOG_IF_ERROR(
        RunFileWork({.path = scratch_root_, .timeout = kHungAfter}, [path = stand_in_directory_] {
          const bool made = mkdir(path.c_str(), S_IRUSR | S_IXUSR) == 0;
          return made ? absl::OkStatus() : ErrnoError("cannot make ", path);
        }));
    return stand_in_directory_;
  }

  TaskSpec MakeTask() {
    const AgentPlan& plan = request_.plan();
    TaskSpec task;
    *task.mutable_argv() = program_.argv();
    task.set_shell_command(program_.shell_command());
    *task.mutable_init() = program_.init();
    task.set_cwd(ChooseDirectory());
    task.set_scratch(scratch_root_ + "/task");
    task.mutable_agent_files()->set_scratch_root(scratch_root_);
    // The summary names the hosts, and puts those with the same message on one line.
    task.set_host_name("the host");
    task.set_task_name(plan.host_name());
    task.set_grace_s(plan.policy().grace_s());
    task.set_heed_sigterm(true);
    // Ctrl-C reaches every process of a pipeline at once, as it would in a terminal.
    task.set_signal_whole_group(true);

    std::vector<std::string> notices;
    Variables variables = InheritedVariables(plan, OwnVariables(), InterfaceAddresses, notices);
    for (std::string& notice : notices) end_.add_notes(std::move(notice));
    variables["PWD"] = task.cwd();
    variables["MUSTER_HOST"] = plan.host_name();
    variables["MUSTER_HOST_INDEX"] = absl::StrCat(plan.node_rank());
    for (const Variable& variable : program_.env()) variables[variable.name()] = variable.value();
    for (const auto& [name, value] : variables) AppendVariable(*task.mutable_env(), name, value);
    return task;
  }

  void TellKeeper(const KeeperOrder& order) {
    keeper_.socket.Send(order);
    if (!keeper_.socket.has_unsent() || keeper_writable_.active()) return;
    keeper_writable_ = loop_.OnWritable(keeper_.socket.fd(), [this] { HearKeeper(); });
  }

  void HearKeeper() {
    keeper_.socket.Transfer();
    if (!keeper_.socket.has_unsent()) keeper_writable_ = {};
    for (KeeperReport report; keeper_.socket.Receive(report);) {
      if (!report.hang_notice().empty()) {
        SendOutput(/*is_stderr=*/true, absl::StrCat("muster: ", report.hang_notice(), "\n"));
      }
      const v1::TaskState& state = report.state();
      if (state.has_exit()) *end_.mutable_exit() = state.exit();
      if (state.phase() != v1::TaskState::ENDED) continue;
      ended_ = true;
      for (const std::string& problem : state.problems()) end_.add_notes(problem);
    }
  }

  void Stop(int signal) {
    KeeperOrder order;
    order.set_want(signal == SIGKILL ? v1::Assignment::KILL : v1::Assignment::STOP);
    order.set_stop_signal(signal);
    TellKeeper(order);
  }

  // This runs on a thread of its own.
  void HearLauncher() {
    while (std::optional<LauncherMessage> message = link_.Receive()) {
      loop_.Post([this, order = message->exec()] { Obey(order); });
    }
    loop_.Post([this] {
      launcher_gone_ = true;
      WatchOutput();
      Stop(SIGTERM);
    });
  }

  void Obey(const ExecOrder& order) {
    if (order.has_stop_signal()) Stop(order.stop_signal());
    if (order.has_relay_signal()) {
      KeeperOrder relay;
      relay.set_signal(order.relay_signal());
      TellKeeper(relay);
    }
    unshown_bytes_ -= order.shown_bytes();
    WatchOutput();
  }

  void WatchOutput() {
    for (const bool is_stderr : {false, true}) {
      EventLoop::Subscription& readable = output_readable_[is_stderr ? 1 : 0];
      if (unshown_bytes_ >= kMostUnshownBytes && !launcher_gone_) {
        readable = {};
      } else if (!readable.active()) {
        readable = loop_.OnReadable(OutputPipe(is_stderr), [this, is_stderr] {
          PassOnOutput(is_stderr);
          WatchOutput();
        });
      }
    }
  }

  int OutputPipe(bool is_stderr) const { return keeper_.output[is_stderr ? 1 : 0].get(); }

  // Reads once, and returns whether there were any bytes.
  bool PassOnOutput(bool is_stderr) {
    std::array<char, 65536> buffer;
    const ssize_t count = read(OutputPipe(is_stderr), buffer.data(), buffer.size());
    if (count > 0) SendOutput(is_stderr, std::string(buffer.data(), count));
    return count > 0;
  }

  void SendOutput(bool is_stderr, std::string bytes) {
    if (launcher_gone_) return;
    unshown_bytes_ += std::ssize(bytes);
    AgentMessage message;
    ExecReport& report = *message.mutable_exec();
    *(is_stderr ? report.mutable_err() : report.mutable_out()) = std::move(bytes);
    link_.Send(message);
  }

  const LaunchRequest& request_;
  const Program& program_;
  LauncherLink& link_;
  EventLoop loop_;
  std::string scratch_root_;
  // This is set if the command runs there, for want of the launcher's directory.
  std::string stand_in_directory_;
  Keeper keeper_;
  EventLoop::Subscription keeper_readable_;
  EventLoop::Subscription keeper_writable_;
  std::array<EventLoop::Subscription, 2> output_readable_;
  int64_t unshown_bytes_ = 0;
  bool launcher_gone_ = false;
  bool ended_ = false;
  ExecReport::End end_;
  WorkQueue listener_;
};

}  // namespace

void RunRemoteCommand(const LaunchRequest& request, LauncherLink& link) {
  prctl(PR_SET_NAME, "muster-agent");
  // If the keeper is killed, its processes become this one's.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  RemoteCommand command(request, link);
  command.SendEnd(command.Run());
  _exit(0);
}

}  // namespace muster
