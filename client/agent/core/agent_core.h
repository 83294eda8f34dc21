#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/agent/core/effects.h"
#include "client/agent/core/lease.h"
#include "client/agent/core/redialer.h"
#include "client/agent/core/reporter.h"
#include "client/agent/core/slot_reconciler.h"
#include "client/agent/core/witness.h"
#include "client/agent/plan.pb.h"
#include "client/signal_policy.h"
#include "muster/v1/control.pb.h"

namespace muster {

// Every decision of an agent, with no gRPC, threads, descriptors, clock or randomness: events and
// time go in, and effects come out. A shell drives it from one thread:
//
//   core.SetTime(now);
//   core.OrderReceived(order);    // any number of events
//   Apply(core.TakeEffects());    // again after any answer, and by core.NextDeadline()
//
// The shell opens the first control stream by itself, and stops when finished() is true.
class AgentCore {
 public:
  // `registration` is what the agent says of itself on each stream. `plan` must outlive the core.
  AgentCore(const AgentPlan& plan, v1::RegisterRequest registration, std::string server_address,
            absl::Time now);
  AgentCore(const AgentCore&) = delete;
  AgentCore& operator=(const AgentCore&) = delete;

  // `now` is on the monotonic clock, which the keepers share.
  void SetTime(absl::Time now) { context_.now = now; }
  // The host slept for `duration`, while that clock stood still. Call it before any other event.
  void HostWasSuspended(absl::Duration duration);
  void SignalReceived(int signal);
  // The launcher could not stop the job through the server, and has told the agent itself.
  void LauncherOrderedStop(const v1::StopJobRequest& request);

  // A control stream can be written to. The hosts are the two ends of the route to the server, and
  // may be empty.
  void StreamOpened(const std::string& own_host, const std::string& server_host);
  void ReportWritten() { reporter_.ReportWritten(); }
  void OrderReceived(v1::AgentOrder order);
  void StreamEnded(const absl::Status& why);
  void ServerPortReached();
  // The datagram is untrusted, since anyone may have sent it.
  void DatagramReceived(const Datagram& datagram);

  // These concern a task that was started, until its keeper has reported ENDED or is lost.
  void TaskFailedToStart(int slot, const absl::Status& why) { SlotAt(slot).FailedToStart(why); }
  void KeeperReported(int slot, const KeeperReport& report);
  // `how` is for the user, such as "its keeper was killed".
  void KeeperLost(int slot, const std::string& how, std::string stderr_tail);
  // `survivors` describes the processes that were still found, and is empty if there were none.
  void OrphansKilled(const std::string& survivors);

  // The two values are as in TaskState.
  void ProgressChanged(int slot, bool no_progress, const v1::WaitHistory& history) {
    SlotAt(slot).ProgressChanged(no_progress, history);
  }
  // `use` is null if it is not known.
  void GpuUseMeasured(int slot, const v1::GpuUse* use) { SlotAt(slot).GpuUseMeasured(use); }
  // `error` is as TaskState.uncaught_error.
  void TaskLingers(int slot, v1::TaskError error) { SlotAt(slot).Lingers(std::move(error)); }
  void ProbeAnswered(v1::ProbeAnswer answer) { reporter_.AnswerProbe(std::move(answer)); }

  void TaskPrinted(int slot) { SlotAt(slot).Printed(); }
  // StreamStored() will follow for that many of the task's stdout and stderr.
  void OutputEnded(int slot, int streams) { SlotAt(slot).OutputEnded(streams); }
  // The server has all that will ever come of one of a task's streams.
  void StreamStored(int attempt, const v1::TaskId& task, int64_t dropped_bytes);
  // The server last acknowledged some output at that time.
  void UploadProgressed(absl::Time at) { upload_progress_at_ = at; }
  // `offset` is as in AgentReport.input_offset.
  void InputPassedOn(int64_t offset) { reporter_.InputPassedOn(offset); }

  // `ports` are those of the slots, and then the master port.
  void PortsRenewed(const std::vector<int>& ports) { reporter_.PortsRenewed(ports); }
  // If a lock was refused, `inventory` says what is free now. Otherwise it is null.
  void DevicesLocked(const v1::Inventory* inventory);
  void GpusChecked() { slots_.GpusChecked(); }
  void HealthChecked(v1::Health health) { reporter_.HealthChecked(std::move(health)); }
  // Other devices are free than the server was last told.
  void InventoryChanged(const v1::Inventory& inventory) { reporter_.InventoryChanged(inventory); }

  // Makes the decisions that the events and the time call for.
  AgentEffects TakeEffects();
  // Returns absl::InfiniteFuture() if only an event can change anything.
  absl::Time NextDeadline() const;

  // Whether the agent has a result, its tasks are gone, and it has nothing more to tell the server.
  bool finished() const;
  // Whether the server has said that the whole job has ended.
  bool job_ended() const { return job_ended_; }
  // Returns what RunAgent() returns. Call it once finished().
  absl::StatusOr<v1::Verdict> Result() const;

  const v1::RegisterResponse& job() const { return job_; }
  const v1::Wanted& wanted() const { return slots_.wanted(); }
  const SignalPolicy& signal_policy() const { return signal_policy_; }
  // Returns how many signals have asked the agent to stop.
  int stop_requests() const { return stop_requests_; }

  // Ends the process if the state contradicts itself. Call it after TakeEffects().
  void CheckInvariants() const;

 private:
  Slot& SlotAt(int number) { return slots_.slots().at(number); }
  const std::string& host_name() const { return reporter_.offer().name(); }
  void Registered(const v1::RegisterResponse& job);
  void VerdictReceived(const v1::Verdict& verdict);
  void Acknowledged(int64_t serial);
  void AdvanceLease();
  void ReportWitnessing();
  // Returns when the tasks are to be killed, because they are frozen and nothing will thaw them.
  absl::Time FrozenForGoodAt() const;
  void CheckTimeouts();
  absl::Time DrainDeadline(const Slot& slot) const;

  // Stops the tasks and takes no more. The first result stands.
  void Leave(int signal, absl::StatusOr<v1::Verdict> result);
  void LeaveOnSignal(int signal);
  void GiveUpOnServer(const std::string& why);
  void GiveUpOnLease();
  std::string LastFailureSuffix() const;

  const AgentPlan& plan_;
  const std::string server_address_;
  const absl::Duration register_timeout_;
  AgentContext context_;
  SignalPolicy signal_policy_;
  int stop_requests_ = 0;
  bool stopped_by_launcher_ = false;

  // The server has accepted the agent at least once, and `job_` is its latest answer.
  bool registered_ = false;
  v1::RegisterResponse job_;
  absl::Time register_by_;
  Lease lease_;
  Witness witness_;
  Redialer redialer_{context_};
  SlotReconciler slots_;
  Reporter reporter_;

  // When the server accepted the present stream. It is unset while there is none.
  std::optional<absl::Time> connected_at_;
  // These two cover the streams since the last one that the server accepted.
  int failed_streams_ = 0;
  absl::Status last_failure_;
  int last_notice_ = 0;
  int64_t last_health_check_ = 0;
  absl::Time upload_progress_at_ = absl::InfinitePast();

  std::optional<absl::StatusOr<v1::Verdict>> result_;
  // The server has sent its verdict, so it expects no more streams.
  bool job_ended_ = false;
  bool result_is_servers_ = false;
  bool gave_up_on_server_ = false;
  // The keepers' lease, as they were last told it.
  absl::Time frozen_at_ = absl::InfiniteFuture();
  // An agent that has a result and no task waits until then for its last acknowledgement.
  absl::Time exit_by_ = absl::InfiniteFuture();
};

}  // namespace muster
