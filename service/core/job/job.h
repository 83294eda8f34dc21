#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "service/core/job/hang_watch.h"
#include "service/core/job/live_job.h"
#include "service/core/job/stack_calls.h"
#include "service/core/keys/barriers.h"
#include "service/core/keys/keys.h"

namespace muster {

// One job, live or ended. It owns the job's parts, and Step() is the one loop that carries what
// happened in one part to the others. Once the job has ended, only its status and its last
// attempt's keys remain. calls.h says what each RPC does with a job.
class Job {
 public:
  // Follow with Begin() for a new job, Restore() for one from the database, or Adopt() for one of
  // which only a status file is left.
  Job(CoreContext& core, record::Job record);
  void Begin(const google::protobuf::RepeatedPtrField<v1::ExpectedHost>& hosts);
  absl::Status Restore(const JobRows& rows);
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

  // Without `brief`, the status has every task and host. Costs O(tasks) while the job gathers.
  v1::JobStatus Status(bool brief) const;
  // A brief status that never costs O(tasks), but in which `waiting_for` may be out of date.
  v1::JobStatus QuickStatus() const;
  // The whole status of a job that has ended.
  const v1::JobStatus& final_status() const { return end_.status(); }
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

  // These are set when the job ends. The brief status has no tasks and hosts.
  record::End end_;
  v1::JobStatus final_brief_status_;
};

}  // namespace muster
