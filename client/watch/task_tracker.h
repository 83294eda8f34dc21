#pragma once

#include <sys/types.h>

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "client/inspect/inspector.h"
#include "client/watch/known_frames.h"
#include "client/watch/source_lines.h"
#include "muster/v1/watch.pb.h"

namespace muster {

// A task whose command runs.
struct WatchedTask {
  int slot = 0;
  // Such as "worker:2".
  std::string name;
  bool ranked = false;
  // All of the task's processes descend from its keeper.
  pid_t keeper = 0;
  // Those in this process group are not the task's, but wait for its next attempt under --warm.
  pid_t standby_group = 0;
};

// Follows one task over time. From samples of its Python processes it learns which of them do the
// task's own work, when each last made progress, and how much of its time each spends waiting.
//
// It is not thread-safe, and its calls can block as an Inspector's do.
class TaskTracker {
 public:
  // `sources` must outlive the tracker.
  TaskTracker(WatchedTask task, SourceLines& sources);

  // Takes one sample. Call it several times a second.
  void Sample(absl::Time now);

  const WatchedTask& task() const { return task_; }
  bool has_python() const { return !processes_.empty(); }
  // Whether the task has a rank, and has joined a group of peers.
  bool has_peers() const;
  // Returns the longest time for which one of the main processes with peers has made no progress.
  absl::Duration still_for() const;
  // Returns the type of the exception that has ended the script of a main process, once that
  // process has had time enough to exit and has not. Otherwise it returns "".
  std::string lingering_exception() const;
  // Returns the history of the main process that waits least.
  v1::WaitHistory wait_history() const;

  // Reads the whole task, and returns a group for each main process. The members have no host.
  // `barrier_wait` is how long the server has held the task in a barrier, or zero.
  v1::Stacks ReadStacks(inspect::Inspector::NativeFrames native, absl::Duration barrier_wait);

  // The samples between these two calls count towards the profile with this id.
  void BeginProfile(int64_t id) { profiles_[id]; }
  std::vector<v1::Profile> EndProfile(int64_t id);

 private:
  struct Period {
    absl::Time began;
    int samples = 0;
    int waiting = 0;
  };
  struct Process {
    // Its ancestors below the keeper, the nearest first.
    std::vector<pid_t> ancestors;
    v1::ThreadStack thread;
    WaitKind wait = WaitKind::kNone;
    absl::Time first_seen_at;
    absl::Time progressed_at;
    // A DataLoader's wait runs Python now and then, which is no progress.
    absl::Time ran_python_at;
    bool has_peers = false;
    absl::Time look_for_peers_at;
    bool main = false;
    // As in ProcessStack, and when it was first seen.
    std::string uncaught_exception;
    absl::Time uncaught_at = absl::InfiniteFuture();
    // No period begins before this.
    absl::Time steady_from;
    // The last one is not complete.
    std::deque<Period> periods;

    bool waits() const {
      return wait == WaitKind::kPeers || (wait == WaitKind::kDevice && has_peers);
    }
  };
  // The counts of one profile: by pid, and then by site.
  using SiteCounts = std::map<pid_t, std::map<std::string, v1::Profile::Entry>>;

  void Update(pid_t pid, Process& process, inspect::ProcessSample sample);
  void ChooseMainProcesses();
  void CountSample(pid_t pid, Process& process);
  v1::Site SiteOf(pid_t pid, const v1::Frame& frame, absl::Duration timeout);
  v1::StackGroup Describe(v1::ProcessStack stack, absl::Duration barrier_wait);
  void AddRelative(v1::ProcessStack stack,
                   google::protobuf::RepeatedPtrField<v1::StackGroup::Relative>& relatives);
  v1::MainProcess Member(pid_t pid) const;

  const WatchedTask task_;
  SourceLines& sources_;
  inspect::Inspector inspector_;
  absl::Time now_;
  // The task's Python processes.
  std::map<pid_t, Process> processes_;
  std::map<int64_t, SiteCounts> profiles_;
};

}  // namespace muster
