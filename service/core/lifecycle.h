#pragma once

#include <memory>
#include <optional>

#include "muster/v1/control.pb.h"
#include "service/core/gatherer.h"
#include "service/core/supervisor.h"

namespace muster {

// A live job, from attempt to attempt. At any time it has a Gatherer or a
// Supervisor. It decides what a member's coming or going means, and whether a
// failed attempt gets a successor.
class Lifecycle : private Supervisor::Observer {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;
    // Of every member if null.
    virtual void WantsChanged(const Member* member) = 0;
    virtual void StatusChanged() = 0;
    virtual void RosterChanged() = 0;
    virtual void Placed() = 0;
    virtual void TaskExited(const v1::TaskId& task) = 0;
    virtual void AttemptFailed(const std::string& why) = 0;
    // The attempt is about to be destroyed, and the next one to begin.
    virtual void Restarting(const v1::Verdict& verdict) = 0;
    // Destroys the lifecycle.
    virtual void Ended(v1::Verdict verdict) = 0;
  };

  // Follow with Begin() or Restore().
  Lifecycle(Context& context, const record::Job& job, Observer& observer);
  void Begin(const google::protobuf::RepeatedPtrField<v1::ExpectedHost>& hosts);
  absl::Status Restore(const JobRows& rows);

  absl::StatusOr<Member*> Admit(const v1::RegisterRequest& request, const std::string& peer_host,
                                bool managed);
  void Report(Member& member, const v1::AgentReport& report);
  void Disconnected(Member& member);
  absl::Status Leave(const v1::LeaveRequest& request);
  absl::Status ReportHost(const v1::ReportHostRequest& request);
  void Stop(int signal, v1::StopJobRequest::Force force, absl::string_view reason);
  absl::Status Signal(const v1::SignalJobRequest& request);
  void NoteOutput(int attempt, const v1::TaskId& task);

  // Nothing while there is nothing to want. It may be sent once wants_gate() is open.
  std::optional<v1::Wanted> WantedOf(const Member& member) const;
  Gate wants_gate() const { return wants_gate_; }

  Journal& journal() { return journal_; }
  const Journal& journal() const { return journal_; }
  Roster& roster() { return roster_; }
  const Roster& roster() const { return roster_; }
  // Exactly one of these is not null.
  const Gatherer* gatherer() const { return gatherer_.get(); }
  Attempt* attempt() const { return supervisor_ ? &supervisor_->attempt() : nullptr; }

 private:
  void WantsChanged(const Member* member) override { observer_.WantsChanged(member); }
  void TaskExited(const v1::TaskId& task) override { observer_.TaskExited(task); }
  void AttemptFailed(const std::string& why) override { observer_.AttemptFailed(why); }
  bool WillRestart(const v1::Verdict& verdict) override;
  void AttemptEnded(v1::Verdict verdict, bool restart) override;

  void Gather(Seating previous);
  void Supervise(Seating seating);
  void OnSeated(Seating seating);
  void OnArrival(Member& member);
  void OnDeparture();
  void RememberSuccess(Member& member);
  void OnLost(Member& member);
  void OnLeaving(Member& member, int signal, bool stop_job);
  void SeatLateSidecars(const Member& member);
  void ConsiderGrowth();
  bool Replaceable(int attempt) const;
  // Not at once, since the caller may hold a member.
  void End(v1::Verdict verdict);

  Context& context_;
  const record::Job& job_;
  Observer& observer_;
  Journal journal_;
  Roster roster_;
  std::unique_ptr<Gatherer> gatherer_;
  std::unique_ptr<Supervisor> supervisor_;
  // Only where the server is durable.
  record::Seating stored_seating_;
  Gate wants_gate_ = kNoGate;
  absl::Time last_arrival_;
  Timer hope_;
  Timer growth_;
  Timer end_;
};

}  // namespace muster
