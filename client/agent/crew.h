// An agent's slots together: it brings them to what the server wants.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "client/agent/input.h"
#include "client/agent/output.h"
#include "client/agent/premises.h"

namespace muster {

// Everything it is given must outlive it.
class Crew {
 public:
  Crew(const AgentPlan& plan, const v1::RegisterResponse& job, Premises& premises, OutputSink& sink,
       InputFeed& input)
      : plan_(plan),
        job_(job),
        premises_(premises),
        slots_(premises.slots),
        sink_(sink),
        input_(input) {}

  void SetWanted(v1::Wanted wanted);
  // Whatever the server wants: asks at least `want` of every task, now and later.
  void Stop(v1::Assignment::Want want, int signal);
  void Signal(int signal);
  void SetLease(double until);
  // Asks the keepers what their tasks use.
  void Measure();

  // Ends the tasks whose output has waited too long: `patience_s` after the later of
  // `progress_at` and the end of their tree.
  void LimitDraining(double progress_at, double patience_s, const std::string& why, Poller& poller);
  void NoteStored(const StoredStream& stream);

  // Call both in each round of the loop.
  void Watch(Poller& poller);
  void Advance();

  bool busy() const;
  // Whether the attempt has no other host.
  bool alone() const;
  // Whether any task is to be killed.
  bool forced() const;
  // Whether a keeper has stopped its task because the lease ran out, or on SIGTERM.
  bool lease_expired() const;
  bool terminated() const;

  Slot::News news() const;
  // Adds the attempt, the slots that changed and any answer to a proposal.
  void TakeNews(v1::AgentReport& report);
  // The ports, as Premises::PortNumbers() has them, if any changed since the last call.
  std::vector<int> TakeNewPorts();
  // Failed finalizers and other problems, for when no server can tell of them.
  std::vector<std::string> Notes() const;

 private:
  void BeginAttempt();
  void Follow(const v1::Assignment& assignment);
  void Launch(const v1::Assignment& assignment, v1::Assignment::Want want);
  // RUN, or INIT while the launch delay holds the command back.
  v1::Assignment::Want ClearToRun(const v1::Assignment& assignment);
  void DeliverSignals();
  void BuryOrphans();
  void RenewPorts();
  bool MayRestart() const;

  const AgentPlan& plan_;
  const v1::RegisterResponse& job_;
  Premises& premises_;
  std::vector<Slot>& slots_;
  OutputSink& sink_;
  InputFeed& input_;

  v1::Wanted wanted_;
  // When `wanted_` next has to be gone through.
  double follow_at_ = kNever;
  // The attempt that the slots describe.
  std::optional<int> attempt_;
  double attempt_at_ = 0;
  double next_launch_at_ = 0;
  std::set<std::string> delivered_signals_;
  // Only its `proposal` and `inventory` are set.
  std::optional<v1::AgentReport> answer_;
  bool ports_released_ = false;
  bool ports_changed_ = false;

  v1::Assignment::Want least_want_ = v1::Assignment::RESERVE;
  double lease_until_ = 0;
};

}  // namespace muster
