// Room for one task at a time: a port and a keeper, as the agent sees them.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "client/agent/host/cgroup.h"
#include "client/agent/output.h"
#include "client/agent/task/task_spec.h"
#include "client/keeper/keeper.h"
#include "client/keeper/process_tree.h"

namespace muster {

class Slot {
 public:
  // How soon the server must hear of a change.
  enum class News { kNone, kWithHeartbeat, kSoon, kNow };

  // What a task starts with, beside its spec.
  struct Start {
    int attempt = 0;
    // When the agent first heard of that attempt.
    double attempt_at = 0;
    v1::TaskId task;
    OutputSink* sink = nullptr;
    const OomWitness* oom = nullptr;
  };

  // `settings` must outlive the slot.
  explicit Slot(const KeeperSettings& settings) : settings_(&settings) {}
  // Forks a keeper, unless it has a live one.
  absl::Status Staff();
  // 0: it has no keeper that lives, or that has left and is not yet reaped.
  pid_t keeper_pid() const { return keeper_.socket.open() || keeper_leaves_ ? keeper_.pid : 0; }

  // Forgets its task, which is not busy().
  void Clear();
  // Takes a task, and then needs one of the next three.
  void Assign(Start start);
  // `input` is the command's stdin, or -1.
  void Launch(PreparedTask task, v1::Assignment::Want want, double lease_until, int input);
  void FailToLaunch(const absl::Status& why);
  void Skip() { Enter(v1::TaskState::ENDED); }

  // These do nothing unless a keeper runs its task.
  void Demand(v1::Assignment::Want want, int stop_signal);
  void Signal(int signal);
  void SetLease(double until);
  void Measure();

  void Watch(Poller& poller, bool read_output);

  // Its keeper died under a task, whose processes are now the agent's children.
  bool orphaned() const { return stage_ == Stage::kOrphaned; }
  // Those processes are gone, but for `survivors`.
  void EndOrphans(const std::vector<Process>& survivors);

  // Its tree is gone, and its last output is not yet acknowledged.
  bool draining() const { return stage_ == Stage::kDraining; }
  void NoteStored(const StoredStream& stream);
  void GiveUpDraining(const std::string& why);

  // When it became orphaned() or began draining().
  double since() const { return stage_at_; }
  bool assigned() const { return stage_ != Stage::kEmpty; }
  bool busy() const { return assigned() && stage_ != Stage::kEnded; }
  bool has_printed() const { return output_.any(); }
  const v1::TaskId& task() const { return start_.task; }
  const v1::TaskState& state() const { return state_; }
  v1::Assignment::Want want() const { return want_; }
  // Why its keeper stopped a task with no order to.
  bool lease_expired() const { return lease_expired_; }
  bool terminated() const { return terminated_; }
  News news() const { return news_; }
  void MarkReported() { news_ = News::kNone; }

 private:
  enum class Stage { kEmpty, kKept, kOrphaned, kDraining, kEnded };

  void Order(const KeeperOrder& order, int attached = -1);
  void ReadKeeper();
  bool keeper_has_left() const { return keeper_leaves_ && stage_ != Stage::kKept; }
  void ReapKeeper(int wait_options);
  void ForgetKeeper();
  void Absorb(const v1::TaskState& reported);
  void SetExit(v1::Exit exit);
  void LoseKeeper(const std::string& how);
  void BeginDraining();
  void Enter(v1::TaskState::Phase phase);
  void Announce(News news) { news_ = std::max(news_, news); }

  const KeeperSettings* settings_;
  Keeper keeper_;
  // It has been given its last task.
  bool keeper_leaves_ = false;
  TaskOutput output_;

  Stage stage_ = Stage::kEmpty;
  double stage_at_ = 0;
  Start start_;
  v1::TaskState state_;
  v1::Assignment::Want want_ = v1::Assignment::RESERVE;
  News news_ = News::kNone;
  bool has_finalizer_ = false;
  double grace_s_ = 0;
  std::string gpu_advice_;
  // Its use is first measured then, since a heartbeat may be far off.
  double measure_at_ = kNever;
  // A keeper that has not obeyed by then is stuck.
  double obey_by_ = kNever;
  bool lease_expired_ = false;
  bool terminated_ = false;
  int unstored_streams_ = 0;
};

}  // namespace muster
