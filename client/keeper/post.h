// A keeper's view of the world: its orders, its lease and its children.
#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/file.h"
#include "base/signal_reader.h"
#include "client/keeper/keeper.pb.h"
#include "client/keeper/message_socket.h"
#include "client/keeper/poller.h"
#include "client/keeper/process_tree.h"

namespace muster {

// What is asked of the current task. The agent's death, the end of the lease and
// a SIGTERM to the keeper all ask for a stop.
struct Demands {
  v1::Assignment::Want want = v1::Assignment::RESERVE;
  int stop_signal = 0;
  double stopped_at = kNever;
  double lease_until = kNever;
  bool lease_expired = false;
  bool heed_sigterm = false;
  bool terminated = false;
  bool tail_taken = false;
  // To be taken by whoever acts on them.
  std::vector<int> signals;
  bool usage_wanted = false;
};

// Everything changes only inside Wait(), so a task's life reads as straight code.
class Post {
 public:
  // `output` are the read ends of the task's pipes. They are emptied once the
  // agent is gone, or a task that prints would block for ever.
  Post(Fd socket, std::vector<Fd> output);

  // Blocks until there is a task, or returns nothing when the agent has gone.
  std::optional<TaskSpec> AwaitTask();
  Fd TakeInput() { return socket_.TakeAttached(); }
  bool agent_alive() const { return socket_.open(); }
  // Whether the agent is alive just now, and no report has yet to go out.
  bool AgentHasAll();
  Demands& demands() { return demands_; }
  void Report(const v1::TaskState& state);

  // Returns after any event, and at `deadline` at the latest.
  void Wait(double deadline);

  // Notes a new child, whose wait status will then appear in status().
  void Follow(pid_t pid);
  std::optional<int> status() const { return status_; }

  // The task's processes, less those that have been given up on.
  std::vector<Process> Tree() const;
  bool TreeIsGone() const;
  // Sends SIGKILL until the tree is gone. Returns what outlived the wait.
  std::vector<Process> KillTree();

 private:
  void Obey(KeeperOrder& order);
  void Stop(int signal);
  void ReadSignals();
  void Reap();

  MessageSocket socket_;
  std::vector<Fd> output_;
  const SignalReader signals_;
  Poller poller_;

  std::optional<TaskSpec> next_task_;
  Demands demands_;

  pid_t followed_ = 0;
  std::optional<int> status_;
  bool has_children_ = false;
  std::set<pid_t> survivors_;
};

}  // namespace muster
