// What a keeper knows of the world: its agent's orders, its lease and its children.
#pragma once

#include <poll.h>
#include <sys/types.h>

#include <array>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/awake_timeout.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/signal_reader.h"
#include "client/keeper/keeper.pb.h"
#include "client/keeper/lifelines.h"
#include "client/keeper/message_socket.h"
#include "client/keeper/process_tree.h"

namespace muster {

// What has been asked of the current task. Besides an order, the agent's death, a long time without
// a lease and a SIGTERM to the keeper all ask for a stop.
struct Requests {
  v1::Assignment::Want want = v1::Assignment::RESERVE;
  int stop_signal = 0;
  // Completes "because ..." in diagnostics.
  absl::string_view stop_reason;
  // The grace is counted from this time.
  absl::Time stopped_at = absl::InfiniteFuture();
  absl::Duration grace;
  // The task is frozen from this time on, unless the lease is lifted.
  absl::Time lease_until = absl::InfiniteFuture();
  bool lease_lifted = false;
  // The task is stopped when this expires.
  AwakeTimeout without_lease;
  bool lease_expired = false;
  bool heed_sigterm = false;
  // The keeper has received a SIGTERM, and heeds it.
  bool terminated = false;
  bool tail_taken = false;
  bool last_task = false;
  // If this is not 0, the running step is killed and has failed with this code.
  int abort_code = 0;
  // Whoever acts on these two clears them.
  std::vector<int> signals;
  bool usage_wanted = false;
};

// Its state changes only inside Wait(), so a task's life can be written as straight code.
class KeeperContext {
 public:
  // `output` are the read ends of the tasks' pipes. The keeper empties them once the agent is
  // gone, or a task that prints would block for ever.
  KeeperContext(Fd socket, std::array<Fd, 2> output);

  // Blocks until there is a task, or returns nothing when the agent has gone.
  std::optional<TaskSpec> AwaitTask();
  // Returns the command's stdin, if the agent sent one with the task.
  Fd TakeInput() { return socket_.TakeAttached(); }
  bool agent_alive() const { return socket_.open(); }
  // Whether the task was the last one, the agent is alive, and every report has been sent.
  bool MayExit();
  Requests& requests() { return requests_; }
  void Report(const v1::TaskState& state, std::string error_file = "");

  // Has the agent show the text among the task's output.
  void ReportHang(const std::string& text);

  // Returns after any order, signal or child's exit, when poll() reports an event for `also`, and
  // at `deadline` at the latest. If the lease has ended, it freezes the task, and returns only once
  // that is thawed or is to be killed.
  void Wait(absl::Time deadline, pollfd also = {.fd = -1});
  // The task's own processes are gone or being killed, so nothing is frozen from now on.
  void LiftLease() { requests_.lease_lifted = true; }

  // Notes a new child, whose wait status will appear in status() once it has been reaped. It must
  // lead a process group.
  void Follow(pid_t pid);
  std::optional<int> status() const { return status_; }

  // Notes a child that is no part of the task, or with 0 that there is none. It and its own
  // children are known by being in the keeper's process group. aside() is 0 once it has been
  // reaped.
  void SetAside(pid_t pid) { aside_ = pid; }
  pid_t aside() const { return aside_; }

  // Returns the task's processes, except those that outlived SIGKILL earlier.
  std::vector<Process> Tree() const;
  bool TreeIsGone() const;
  // Sends SIGKILL until the tree is gone, and returns the processes that outlived kKillTimeout.
  std::vector<Process> KillTree(absl::string_view why);

 private:
  void WaitOnce(absl::Time deadline, pollfd also = {.fd = -1});
  absl::Time FreezeAt() const;
  void WaitFrozen();
  void Poll(absl::Time deadline, pollfd also);
  void UpdateLifelines();
  void Obey(KeeperOrder& order);
  void Stop(int signal, absl::string_view why);
  void Reap();

  MessageSocket socket_;
  const std::array<Fd, 2> output_;
  const SignalReader signals_;

  std::optional<TaskSpec> next_task_;
  Requests requests_;

  pid_t followed_ = 0;
  pid_t aside_ = 0;
  std::optional<int> status_;
  bool has_children_ = false;
  std::set<pid_t> survivors_;

  Lifelines lifelines_;
  // The tree is next searched for new process groups at this time, after this interval.
  absl::Time tie_at_ = absl::InfiniteFuture();
  absl::Duration tie_interval_;
};

}  // namespace muster
