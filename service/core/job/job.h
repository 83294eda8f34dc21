#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "service/core/job/hang_watch.h"
#include "service/core/job/job_page.h"
#include "service/core/job/live_job.h"
#include "service/core/job/stack_calls.h"
#include "service/core/keys/barriers.h"
#include "service/core/keys/keys.h"

namespace muster {

// One job, live or ended. It owns the job's parts, and Step() is the one loop that carries what
// happened in one part to the others. Once the job has ended, only its status and its last
// attempt's keys remain, and all but its brief status may leave memory. calls.h says what each RPC
// does with a job.
class Job {
 public:
  // Follow with Begin() for a new job, Restore() for one from the database, or Adopt() for one of
  // which only a status file is left.
  Job(CoreContext& core, record::Job record);
  void Begin(const google::protobuf::RepeatedPtrField<v1::ExpectedHost>& hosts);
  // `rows` are those of the job that are not an attempt's. It reads the others as it needs them.
  absl::Status Restore(JobRows& rows, StoredRows& stored);
  void Adopt(v1::JobStatus status);
  // Ends the open calls of an ended job, and erases its rows. Call it before destroying the job.
  void Remove();

  JobContext& context() { return context_; }
  const record::Job& record() const { return context_.job; }
  bool ended() const { return live_ == nullptr; }
  // Returns null once the job has ended.
  LiveJob* live() const { return live_.get(); }
  // These three belong to the current attempt, or the last. `failure` is OK while it can succeed.
  Keys& keys() { return *keys_; }
  Barriers& barriers() { return *barriers_; }
  const absl::Status& failure() const { return failure_; }
  StackCalls& stack_calls() { return stack_calls_; }
  // Fails unless `attempt` is the current one.
  absl::Status CheckAttempt(int attempt) const;
  std::vector<std::string> AgentIds() const;

  // These return what the pager must have ready before the keys and barriers are used, or the whole
  // status.
  absl::StatusOr<MemoryNeed> NeedOfKeys();
  MemoryNeed NeedOfStatus();

  // Without `brief`, the status has every task and host. Costs O(tasks) while the job gathers.
  v1::JobStatus Status(bool brief) const;
  // A brief status that never costs O(tasks), but in which `waiting_for` may be out of date.
  v1::JobStatus QuickStatus() const;
  // The brief status that callers get. It is exact for a small job, and QuickStatus() otherwise.
  v1::JobStatus BoundedStatus();
  // The brief status of a job that has ended.
  const v1::JobStatus& final_status() const { return final_status_; }
  // A status may be revealed once this gate is open.
  Gate status_gate() const { return status_gate_; }

  // Streams the status of a live job to `call`: now, on each change, and at the end.
  void Watch(CallId call);
  void WakeWatchers();
  // Holds `call` open until the current attempt, or the next, is placed, and then runs `resume`,
  // which must deal with the call. The call fails at `deadline`, or when the job ends.
  void AwaitPlacement(CallId call, absl::Time deadline, std::function<void()> resume);

  void CheckInvariants() const;

 private:
  void Step();
  v1::JobStatus LiveStatus(const Shortfall& shortfall) const;
  void NewAttempt(int attempt);
  void FailAttempt(absl::string_view why);
  void Restart(v1::Verdict verdict);
  void End(const v1::Verdict& verdict);
  void SetFinalStatus(v1::JobStatus status);
  // Replaces an ended job's keys and barriers by those in `rows`.
  absl::Status RestoreEndedKeys(const JobRows& rows);
  void SealKeys();
  RowRange KeyRows() const;
  // Makes an ended job's pages, as if they were on disk.
  void MakePages(int64_t key_bytes);

  JobContext context_;
  std::unique_ptr<LiveJob> live_;
  std::optional<Keys> keys_;
  std::optional<Barriers> barriers_;
  std::optional<HangWatch> hang_watch_;
  StackCalls stack_calls_{context_};
  absl::Status failure_;
  std::map<CallId, std::function<void()>> awaiting_placement_;
  std::set<CallId> watchers_;
  Gate status_gate_ = kNoGate;

  // These are set when the job ends. The details are what the brief status leaves out.
  v1::JobStatus final_status_;
  std::unique_ptr<v1::JobStatus> final_details_;
  std::vector<std::string> final_agent_ids_;
  // An ended job has these if the server is durable.
  std::unique_ptr<JobPage> details_page_;
  std::unique_ptr<JobPage> keys_page_;
};

}  // namespace muster
