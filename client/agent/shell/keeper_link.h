#pragma once

#include <optional>
#include <string>

#include "base/event_loop.h"
#include "client/agent/host/host_resources.h"
#include "client/agent/mpi/pmi_server.h"
#include "client/agent/output/task_output.h"
#include "client/agent/shell/core_access.h"
#include "client/agent/task/task_spec.h"

namespace muster {

// Connects one slot of the core to its keeper's socket and pipes. It adds to the keeper's reports
// the evidence that only the agent has, such as the first error in the output. It runs on the
// loop's thread.
class KeeperLink {
 public:
  // Everything that is given by reference must outlive the link.
  KeeperLink(int slot, EventLoop& loop, CoreAccess core, HostResources& host, OutputSink& sink,
             const UserPatterns& patterns, PmiServer& pmi);

  // Sends the order that begins a task, to a new keeper if the slot's last one is gone. `input` is
  // the command's stdin, or -1.
  absl::Status Start(KeeperOrder order, PreparedTask task, const TaskContext& context, int input);
  // Does nothing unless the keeper has a task.
  void Send(const KeeperOrder& order, int input = -1);
  // Has the keeper kill the running step, and report that it failed with that code.
  void Abort(const PmiAbort& abort);
  // Gives the keeper up as lost, unless a report from it is waiting.
  void DropIfSilent();
  // Tells the core that the command lives on after an uncaught exception of that type.
  void ReportUncaught(const std::string& type);
  // Ends the task's output, and returns how many of its two streams had any.
  int EndOutput() { return output_.End(); }
  bool TakePrinted() { return output_.TakePrinted(); }

  // The keeper's pid, and that of its latest step. Each is 0 if there is none.
  pid_t keeper_pid() const { return keeper_.pid; }
  pid_t step_pid() const { return step_pid_; }

 private:
  absl::Status EnsureKeeper();
  void WatchSocket();
  bool Transfer();
  void AddEvidence(KeeperReport& report);
  void AddEvidence(const std::string& error_file, v1::Exit& exit);
  void EndTask();
  void LoseTask(const std::string& how);

  const int slot_;
  EventLoop& loop_;
  const CoreAccess core_;
  HostResources& host_;
  PmiServer& pmi_;
  Keeper& keeper_;
  const UserPatterns& patterns_;
  TaskOutput output_;
  EventLoop::Subscription readable_;
  EventLoop::Subscription writable_;

  bool has_task_ = false;
  // The rest describes the latest task.
  bool is_last_task_ = false;
  bool has_exited_ = false;
  pid_t step_pid_ = 0;
  std::string gpu_advice_;
  std::string scratch_;
  // What a task prints once it is told to stop says nothing of why the job failed.
  std::optional<RecentOutput> output_before_stop_;
};

}  // namespace muster
