#pragma once

#include <string>

#include "service/core/runtime/context.h"

namespace muster {

// A live job's phase, its attempts so far, what it was told to do, and the notices for its user.
// This class alone changes record::Progress. It saves all the changes of one batch in one write.
class JobProgress {
 public:
  explicit JobProgress(JobContext& context) : context_(context) {}
  absl::Status Restore(const JobRows& rows) { return ReadRow(rows, kProgressRow, record_); }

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
  void SetStopping() { Edit().set_phase(v1::JobStatus::STOPPING); }
  // `previous` says how the current attempt ended. Growing spends no restart.
  void BeginNextAttempt(v1::Verdict previous);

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

  JobContext& context_;
  record::Progress record_;
  Gate attempt_gate_ = kNoGate;
  bool changed_ = false;
  Timer save_timer_{context_.timers};
};

}  // namespace muster
