#pragma once

#include <string>

#include "service/core/runtime/context.h"

namespace muster {

// A live job's phase, its attempts so far, what it was told to do, and the notices for its user.
// This class alone changes record::Progress. It saves all the changes of one batch in one write.
class JobProgress {
 public:
  explicit JobProgress(JobContext& context) : context_(context) {}
  absl::Status Restore(const JobRows& rows);

  const record::Progress* operator->() const { return &record_; }
  bool stopping() const { return record_.phase() == v1::JobStatus::STOPPING; }
  // The signal that the order STOP stands for.
  int StopSignal() const;
  // The current attempt's number and placement may be revealed once this gate is open.
  Gate attempt_gate() const { return attempt_gate_; }
  // Returns a gate that opens when all that the current batch leads to is on disk.
  Gate BatchGate();
  // Returns whether anything has changed since the last call.
  bool TakeChanged() { return std::exchange(changed_, false); }

  // These follow the course of an attempt.
  void BeginFirstAttempt();
  void SetPlaced(bool has_init);
  void StartCommands();
  // `well_until` is when the attempt was last known to be well.
  void SetStopping(absl::Time well_until);
  // The workers and services have ended, or are lost. Only the first call counts.
  void SetStopped();
  // `previous` says how the current attempt ended. Only a restart that is spent backs off.
  void BeginNextAttempt(v1::Verdict previous, bool spends_restart);
  // Returns how long the job would back off if it spent a restart now.
  absl::Duration RestartDelay() const;
  // Sets the status's `time` and `attempt_times`.
  void AccountForTime(v1::JobStatus& status) const;

  // Records why the attempt is being stopped, unless it has a cause already.
  void SetCause(v1::Verdict cause);
  void ReplaceCause(v1::Verdict cause);
  // Records that the whole job is to stop. Returns false if it was told so before, with as much
  // force. The first signal stands.
  bool RequestStop(int signal, v1::Assignment::Want force);
  // Returns false if the order's id is known.
  bool AddSignal(v1::SignalOrder order);
  // Tells the user something. It says nothing twice in one attempt, even if the server restarts.
  void Notify(std::string text);
  // The same for something that can really happen twice.
  void NotifyEvenIfSaid(std::string text);

 private:
  record::Progress& Edit();
  // These two are about the current attempt.
  const v1::AttemptTimes& times() const { return *record_.attempt_times().rbegin(); }
  v1::AttemptTimes& EditTimes() { return *Edit().mutable_attempt_times()->rbegin(); }
  void BeginTimes();
  // Returns `restarts_in_a_row`, or 0 if the current attempt has lived long.
  int RestartsInARow() const;

  JobContext& context_;
  record::Progress record_;
  Gate attempt_gate_ = kNoGate;
  bool changed_ = false;
  Timer save_timer_{context_.timers};
};

}  // namespace muster
