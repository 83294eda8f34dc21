#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "muster/v1/agent.pb.h"
#include "muster/v1/control.pb.h"
#include "muster/v1/job.pb.h"
#include "muster/v1/keys.pb.h"
#include "service/core/effects.h"

namespace muster {

// Every decision of a Muster server, with no gRPC, threads, disk, clock or
// randomness: requests and time go in, and effects come out. A shell drives it
// from one thread:
//
//   core.Advance(now);               // first, and again by core.NextDeadline()
//   core.Handle(call, request);      // any number of requests
//   Apply(core.TakeEffects());       // once for the whole batch
//
// Each call gets exactly one Reply with `last` set, sooner or later, unless the
// shell cancels it first. A stream gets its next message only after Drained(),
// so a slow reader costs no memory. What each request means is specified in
// proto/muster/v1/service.proto.
//
// Each directory here uses only those above it:
//
//   runtime/     timers, effects, open calls, and the context that a job's parts share
//   placement/   the pure function from a shape and offers to slots
//   membership/  who belongs to a job, and who is missing
//   attempt/     an attempt's tasks, and a job's stored progress
//   watch/       probes of agents, and what their stacks say of hangs and stragglers
//   verdict/     who is to blame, and in which words
//   keys/        keys and barriers
//   lifecycle/   when to place, start, stop and restart
//   job/         the RPCs, the control streams, and the loop that joins a job's parts
class Core {
 public:
  struct Options {
    // The core emits writes, and holds back whatever reveals them until Committed().
    bool durable = false;
    // Returns a fresh id, for a job that Register creates.
    std::function<std::string()> new_job_id;
    MemoryBudget budget;
  };

  // `now` must never go back, here or in Advance().
  Core(Options options, absl::Time now);
  ~Core();

  // Before any request: loads what it needs of the rows that earlier writes left. An error names
  // the row that cannot be read, or is RESOURCE_EXHAUSTED if the running jobs do not fit in memory.
  absl::Status Restore(StoredRows& stored);
  // Before any request: adds a job from its status file, to be read. One that had
  // not ended gets the verdict that its server was lost.
  void Adopt(v1::JobStatus status);
  // After Restore(): a live job takes its counters and its use of resources, which are in no row,
  // from its status file.
  void ResumeHistory(const v1::JobStatus& stored);

  // Sets the time and fires the timers that are due.
  void Advance(absl::Time now);
  // Returns absl::InfiniteFuture() if there is no timer.
  absl::Time NextDeadline() const;

  // These requests go to the job that they name: see job/calls.h.
  using JobRequest = std::variant<v1::LeaveRequest, v1::GetClusterSpecRequest, v1::BroadcastRequest,
                                  v1::WaitRequest, v1::ReadRequest, v1::BarrierRequest,
                                  v1::WatchRequest, v1::ReportHostRequest, v1::SendInputRequest,
                                  v1::GetJobRequest, v1::WatchJobRequest, v1::GetStacksRequest,
                                  v1::StopJobRequest, v1::SignalJobRequest>;
  void Handle(const Call& call, JobRequest request);
  // These may create, list or remove jobs. All messages of a Control stream have the same `call`.
  void Handle(const Call& call, const v1::RegisterRequest& request);
  void Handle(const Call& call, const v1::AgentReport& report);
  void Handle(const Call& call, const v1::CreateJobRequest& request);
  void Handle(const Call& call, const v1::ListJobsRequest& request);
  void Handle(const Call& call, const v1::RemoveJobRequest& request);

  // The caller has gone, or closed its side of a Control stream. The call gets
  // no further reply. Unknown ids are ignored, here and in Drained().
  void Cancel(CallId call);
  // The stream's last message has been written.
  void Drained(CallId call);
  // Every batch of writes up to this Effects::serial is on disk.
  void Committed(uint64_t serial);
  // Gives the result of one of Effects::reads. Each must get one.
  void Loaded(uint64_t read, absl::StatusOr<std::vector<Row>> rows);

  // These hold as of the last TakeEffects(). The first returns whether large requests should wait,
  // because values that cannot leave memory yet have filled their part of the budget. The second
  // returns whether calls wait for the room that other replies take.
  bool IsFull() const;
  bool IsStarved() const;
  // Returns whether any job still has the use of an expired ticket: see Call::expired.
  bool IsGrantInUse(const std::string& grant) const;

  // A task has printed something, of so many bytes.
  void NoteOutput(absl::string_view job_id, int attempt, const v1::TaskId& task, int64_t bytes = 0);
  // Tells the job's user something, such as that its logs have stopped.
  void Notify(absl::string_view job_id, std::string text);
  // Returns the brief status of the job that `call` means by `job`, if it may see that job.
  absl::StatusOr<v1::JobStatus> Resolve(const Call& call, absl::string_view job) const;
  // Gives `done` that job's whole status, now or from a later TakeEffects(), unless the call is
  // cancelled first.
  using OnStatus = std::function<void(const absl::StatusOr<v1::JobStatus>& status)>;
  void ResolveWhole(const Call& call, absl::string_view job, OnStatus done);
  // Returns nothing if there is no such job. Costs O(tasks) unless `brief`. An ended job's status
  // is sure to be whole only when its event job_ended comes, or if the core is not durable.
  std::optional<v1::JobStatus> Status(absl::string_view job_id, bool brief) const;

  // Finishes the work of the current batch, and returns what it has led to.
  Effects TakeEffects();

  // Ends the process if the core's indexes, counters and timers disagree with each other. It costs
  // O(everything), and is meant for tests. It may be called between any two other calls.
  void CheckInvariants() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace muster
