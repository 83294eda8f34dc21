#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/time/clock.h"
#include "base/work_queue.h"
#include "service/core/core.h"
#include "service/logs/log_store.h"
#include "service/rpc/call_loop.h"
#include "service/storage/committer.h"
#include "service/storage/database.h"
#include "service/storage/state_dir.h"

namespace muster {

// Gives the core its time, and carries out its effects: rows to the database,
// job events to the job's files, replies to the loop. It belongs to the loop's
// thread while that serves it. The destructor finishes the pending writes.
class Engine {
 public:
  enum class Mode { kStanding, kEmbedded, kReadOnly };

  // `warn` is called on any thread.
  Engine(Mode mode, StateDir state, CallLoop& loop, std::function<void(const std::string&)> warn);
  ~Engine();

  // One of these comes first, according to the mode.
  absl::Status Recover();
  absl::Status Create(const v1::CreateJobRequest& job);
  void Adopt(std::vector<v1::JobStatus> jobs);

  // As in CallLoop::Service.
  void BeginBatch();
  absl::Duration EndBatch();

  // Holds this call's reply until the files of removed jobs are gone.
  void ReplyAfterRemovals(CallId call) { removal_calls_.insert(call); }

  Core& core() { return core_; }
  LogStore& logs() { return logs_; }
  CallLoop& loop() { return loop_; }

 private:
  absl::Time Now() const;
  LogStore::Options LogOptions();
  void CatchUpFiles();
  void ApplyJobEvent(const v1::Event& event);
  void SendOrHold(Reply reply);
  void StoreStatus(const std::string& job_id, bool now);
  void PlanSnapshot(const std::string& job_id, absl::Duration pause);
  // Returns when the next is due.
  absl::Time TakeDueSnapshots();
  void RemoveFiles(const std::string& job_id);

  const Mode mode_;
  const StateDir state_;
  CallLoop& loop_;
  const std::function<void(const std::string&)> warn_;
  // The wall clock is read once, so that setting it fires no timer.
  const absl::Time wall_start_ = absl::Now();
  const std::chrono::steady_clock::time_point steady_start_ = std::chrono::steady_clock::now();
  Core core_;
  // The engine's own calls count down, and the loop's count up.
  CallId own_call_ = ~CallId{0};
  absl::flat_hash_set<std::string> live_jobs_;
  struct Snapshot {
    std::string job_id;
    absl::Duration pause;
  };
  std::multimap<absl::Time, Snapshot> snapshots_;

  int removals_ = 0;
  absl::flat_hash_set<CallId> removal_calls_;
  std::vector<Reply> held_;

  std::unique_ptr<Database> database_;
  std::optional<Committer> committer_;
  WorkQueue files_;
  LogStore logs_;
};

}  // namespace muster
