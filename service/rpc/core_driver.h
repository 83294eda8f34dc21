#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/work_queue.h"
#include "service/core/core.h"
#include "service/logs/log_store.h"
#include "service/rpc/call_latencies.h"
#include "service/rpc/call_loop.h"
#include "service/storage/database.h"
#include "service/storage/event_store.h"
#include "service/storage/group_committer.h"
#include "service/storage/state_dir.h"

namespace muster {

// server.h describes the three.
enum class ServerMode : uint8_t { kStanding, kEmbedded, kReadOnly };

// Owns the core, tells it the time, and carries out its effects: writes go to the database, events
// to the log and the job's files, and replies to the call loop. Once that loop runs, only its
// thread may use this object. The destructor finishes the pending writes.
class CoreDriver {
 public:
  // `warn` gets what the server's owner should be told, on any thread.
  CoreDriver(ServerMode mode, StateDir state, MemoryBudget budget, CallLoop& loop,
             std::function<void(const std::string&)> warn);
  ~CoreDriver();

  // A standing server begins by loading its jobs from the database.
  absl::Status Recover();
  // An embedded server begins by creating its one job.
  absl::Status CreateJob(const v1::CreateJobRequest& job);

  // See CallLoop::Service.
  void BeginBatch() { core_.Advance(Now()); }
  absl::Duration EndBatch();

  // Holds this call's reply until the files of removed jobs are gone.
  void ReplyAfterRemovals(CallId call) { removal_calls_.insert(call); }

  // Writes the job's status file. With `wait`, it returns once that is in place, or after a second.
  void StoreStatus(const std::string& job_id, bool wait);

  // See CallLoop::Service.
  MemoryPressure pressure() const;

  // Refuses the ticket with this id from now on, and answers the call once that is stored.
  void Revoke(CallId call, const std::string& ticket_id);
  const std::set<std::string>& revoked() const { return revoked_; }

  const MemoryBudget& budget() const { return budget_; }
  // The bytes of output that have been received, and that the log store has yet to take.
  int64_t& unstored_output() { return unstored_output_; }
  Core& core() { return core_; }
  LogStore& logs() { return logs_; }
  CallLoop& loop() { return loop_; }
  CallLatencies& latencies() { return latencies_; }
  ServerMode mode() const { return mode_; }

 private:
  // The next write of a live job's status, and the time since the one before.
  struct Snapshot {
    std::string job_id;
    absl::Duration interval;
  };

  absl::Time Now() const { return MonotonicNow() + wall_clock_offset_; }
  void ReconcileJobFiles();
  void RestoreStatusFile(const std::string& job_id);
  void StartRead(RowRead read);
  void OnEvent(const v1::Event& event);
  void OnJobEnded(const std::string& job_id);
  void WriteStatus(v1::JobStatus status);
  void ScheduleSnapshot(const std::string& job_id, absl::Duration interval);
  // Returns when the next one is due.
  absl::Time TakeDueSnapshots();
  void RemoveJobFiles(const std::string& job_id);

  const ServerMode mode_;
  const StateDir state_;
  const MemoryBudget budget_;
  CallLoop& loop_;
  const std::function<void(const std::string&)> warn_;
  // The wall clock is read only once, so that setting it fires no timer.
  const absl::Duration wall_clock_offset_ = absl::Now() - MonotonicNow();
  Core core_;
  CallLatencies latencies_;
  // The ids of the driver's own calls count down, and those of the loop count up.
  CallId next_own_call_ = ~CallId{0};
  absl::flat_hash_set<std::string> live_jobs_;
  std::multimap<absl::Time, Snapshot> snapshots_;
  // The jobs whose status is on its way to the disk. They skip their snapshots meanwhile.
  absl::flat_hash_set<std::string> being_written_;
  std::set<std::string> revoked_;
  int64_t unstored_output_ = 0;

  int removals_under_way_ = 0;
  absl::flat_hash_set<CallId> removal_calls_;
  std::vector<Reply> held_replies_;

  // Each of these has threads, and may post work to those that are declared before it.
  std::unique_ptr<Database> database_;
  std::optional<GroupCommitter> committer_;
  EventStore events_;
  WorkQueue status_thread_;
  LogStore logs_;
};

}  // namespace muster
