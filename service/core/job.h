#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>

#include "service/core/barriers.h"
#include "service/core/control_streams.h"
#include "service/core/keys.h"
#include "service/core/lifecycle.h"

namespace muster {

// One job, live or ended, and the calls made on it. It joins the lifecycle to the
// keys, barriers and streams. At the end only the status and the keys remain.
class Job : private Lifecycle::Observer {
 public:
  // Follow with Begin(), Restore() or Adopt().
  Job(Context& context, record::Job record);
  void Begin(const google::protobuf::RepeatedPtrField<v1::ExpectedHost>& hosts);
  absl::Status Restore(const JobRows& rows);
  void Adopt(v1::JobStatus status);
  // Ends the open calls of an ended job, and erases its rows.
  void Remove();

  const record::Job& record() const { return record_; }
  bool ended() const { return live_ == nullptr; }
  std::vector<std::string> AgentIds() const;
  // A status may be revealed once this is open.
  Gate status_gate() const { return status_gate_; }
  v1::JobStatus Status(bool brief) const;
  // Brief, and never O(tasks): who is missing may be out of date.
  v1::JobStatus QuickStatus() const { return ended() ? Status(true) : StatusWith(shortfall_); }

  // These return the error with which the call is to fail, or else deal with it.
  absl::Status Register(const Call& call, const v1::RegisterRequest& request);
  absl::Status OpenControl(const Call& call, const v1::AgentReport& report);
  absl::Status Handle(CallId call, const v1::LeaveRequest& request);
  absl::Status Handle(CallId call, const v1::GetClusterSpecRequest& request);
  absl::Status Handle(CallId call, v1::BroadcastRequest request);
  absl::Status Handle(CallId call, const v1::WaitRequest& request);
  absl::Status Handle(CallId call, const v1::ReadRequest& request);
  absl::Status Handle(CallId call, const v1::WatchRequest& request);
  absl::Status Handle(CallId call, const v1::BarrierRequest& request);
  absl::Status Handle(CallId call, const v1::ReportHostRequest& request);
  absl::Status Handle(CallId call, const v1::SendInputRequest& request);
  absl::Status Handle(CallId call, const v1::GetJobRequest& request);
  absl::Status Handle(CallId call, const v1::WatchJobRequest& request);
  absl::Status Handle(CallId call, const v1::StopJobRequest& request);
  absl::Status Handle(CallId call, const v1::SignalJobRequest& request);

  void NoteOutput(int attempt, const v1::TaskId& task);
  void Notify(std::string text);

 private:
  struct Live {
    Live(Context& context, const record::Job& job, Lifecycle::Observer& observer)
        : lifecycle(context, job, observer), streams(context, job, lifecycle) {}

    Lifecycle lifecycle;
    ControlStreams streams;
  };

  void WantsChanged(const Member* member) override { live_->streams.WantsChanged(member); }
  void StatusChanged() override;
  void RosterChanged() override;
  void Placed() override;
  void TaskExited(const v1::TaskId& task) override { barriers_->TaskExited(task); }
  void AttemptFailed(const std::string& why) override;
  void Restarting(const v1::Verdict& verdict) override;
  void Ended(v1::Verdict verdict) override;

  v1::Event NewEvent() const;
  void NewAttempt(int attempt);
  void SetEnd(v1::JobStatus status);
  absl::Status AttemptOver(int attempt, absl::string_view why) const;
  template <typename Request>
  absl::Status CheckAttempt(const Request& request) const;
  // Runs `resume` when the current attempt, or the next, has been placed.
  void AwaitPlacement(CallId call, absl::Time deadline, std::function<void()> resume);
  void AnswerSpec(CallId call, const v1::GetClusterSpecRequest& request);
  v1::RegisterResponse LateGreeting() const;
  v1::JobStatus StatusWith(const Shortfall& shortfall) const;
  void UpdateShortfall();

  Context& context_;
  const record::Job record_;
  std::unique_ptr<Live> live_;
  int attempt_ = 0;
  // Why the attempt can no longer succeed.
  absl::Status failure_;
  std::optional<Keys> keys_;
  std::optional<Barriers> barriers_;
  std::map<CallId, std::function<void()>> awaiting_placement_;

  std::set<CallId> watchers_;
  // Brought up to date a few times a second at most.
  Shortfall shortfall_;
  Timer shortfall_stale_;
  Timer shortfall_steady_;
  Timer status_changed_;
  Gate status_gate_ = kNoGate;

  // Once ended: the status without its tasks and hosts, and the rest.
  v1::JobStatus brief_;
  record::End end_;
};

}  // namespace muster
