#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/event_loop.h"
#include "base/work_queue.h"
#include "client/client.h"
#include "client/logs/renderer.h"
#include "client/logs/viewer.h"
#include "client/signal_policy.h"
#include "tools/run/job_stopper.h"
#include "tools/run/message_pipe.h"
#include "tools/run/progress_reporter.h"
#include "tools/run/run_setup.h"
#include "tools/run/supervisor.pb.h"

namespace muster {

// The process that the user started as `muster run`. It only shows the job and passes signals and
// stdin on, so it may be suspended or blocked without harm to the job.
//
// Its loop never blocks on a write or a call: work queues make those. A read of stdin or a write to
// a stalled terminal cannot be interrupted, so the process must _exit() without destroying it.
class Foreground {
 public:
  // The signals that `policy` heeds must be blocked. `pipe` leads to the supervisor.
  Foreground(RunSetup setup, SignalPolicy policy, pid_t supervisor, Pipe pipe);

  // Returns the exit status, once nothing of the job is left and the verdict is printed, or once
  // the job is detached.
  absl::StatusOr<int> Run();
  // After Run(), returns how the job ended, unless it was detached or left to stop by itself.
  std::optional<v1::Verdict> seen_end() const { return detached_ ? std::nullopt : verdict_; }

 private:
  // Posts `work` to `queue`, and runs the loop until it is done or `give_up` is true. Returns
  // whether it is done.
  bool RunAndWait(WorkQueue& queue, std::function<void()> work,
                  const std::function<bool()>& give_up);

  absl::Status CreateJob();
  void WatchJob();
  void WatchCommands();
  void OnStatus(const v1::JobStatus& job);
  void OnSupervisorMessage(const SupervisorMessage& message);
  void OnSignal(int signal);
  void RelaySignal(int signal);
  void StopOnSignal(int signal, SignalPolicy::Action action);
  void StopWithoutServer(const v1::StopJobRequest& request);
  void OnAgentsStopped(const SupervisorMessage::AgentsStopped& stopped);
  void OnStateHang(absl::Duration silence);
  // Does work on the state directory, and waits for it unless that hangs.
  void CleanUp(std::function<void()> work);
  void ShowOutput();
  void OnOutputEnd(const absl::Status& status);
  // Returns a command line for this job, such as "muster logs ID".
  std::string CommandHint(absl::string_view command) const;

  int Detach();
  // Winds the job up after the supervisor has died, and returns the verdict.
  absl::StatusOr<v1::Verdict> HandleSupervisorDeath();
  // Waits for the rest of the output. If some is not shown, it notes that in the verdict.
  void FinishOutput(v1::Verdict& verdict);
  // Removes the job of a dry run, and returns the allocation to print.
  absl::StatusOr<std::string> FinishDryRun();
  // Lets the supervisor exit, and returns its status as a shell reports it. A further stop signal
  // ends the wait, and so does a state directory that hangs.
  int AwaitSupervisor();
  // Prints `report` on stdout, and then the verdict.
  void PrintResult(const v1::Verdict& verdict, const std::string& report);

  const RunSetup setup_;
  const pid_t supervisor_;
  EventLoop loop_;
  SignalPolicy policy_;
  SignalWatch signals_;
  MessagePipe<SupervisorMessage, ForegroundMessage> pipe_;
  Renderer renderer_;
  ProgressReporter progress_;
  const Client client_;
  Viewer viewer_;
  JobStopper stopper_;

  // Each has a queue of its own, because it may block for ever.
  WorkQueue calls_;
  WorkQueue job_watcher_;
  WorkQueue command_watcher_;
  WorkQueue stdin_reader_;
  WorkQueue output_writer_;
  WorkQueue orphan_reaper_;
  WorkQueue result_writer_;
  WorkQueue cleaner_;

  // Why the embedded server did not start.
  std::string server_error_;
  // Why the supervisor did not let the job start.
  std::string refusal_;
  bool tasks_placed_ = false;
  // These are only set under --detach.
  bool commands_run_ = false;
  bool has_waited_for_resources_ = false;
  bool detached_ = false;
  std::optional<v1::Verdict> verdict_;
  // This gives the job a verdict of this process's own, if the server does not.
  EventLoop::Subscription verdict_timeout_;
  // For how long the embedded server's state directory has hung, or zero.
  absl::Duration state_hung_for_;
  bool showing_output_ = false;
  // Whether stdout has refused a write, as on a full disk. The threads that write set it.
  std::atomic<bool> output_failed_ = false;
  EventLoop::Subscription stdout_closed_;
  // Whether the user has sent a signal that means "wait no longer".
  bool stop_waiting_ = false;
};

}  // namespace muster
