#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/agent/core/effects.h"
#include "client/agent/core/lease.h"
#include "client/agent/core/slot_reconciler.h"

namespace muster {

// Decides when the agent reports to the server, and what each report holds.
//
// The first report of each stream registers the agent and gives its whole state. Later ones give
// what has changed. One report is written at a time, so changes merge while the stream is slow.
// Everything that the constructor is given by reference must outlive it.
class Reporter {
 public:
  Reporter(AgentContext& context, SlotReconciler& slots, Lease& lease,
           v1::RegisterRequest registration);

  const v1::Offer& offer() const { return registration_.offer(); }
  // Whether the server has acknowledged all that it was asked to, and nothing more is due.
  bool settled() const;
  // The server's first order on a stream shows that it heard the report with this serial.
  int64_t first_serial() const { return first_serial_; }

  // These are the events that AgentCore describes.
  void StreamOpened(const std::string& own_host, const std::string& server_host);
  void ReportWritten();
  void StreamEnded();
  void PortsRenewed(const std::vector<int>& ports);
  void InputPassedOn(int64_t offset);
  void InventoryChanged(const v1::Inventory& inventory);
  void HealthChecked(v1::Health health);

  // The server has accepted the stream, so heartbeats begin.
  void Registered(const v1::RegisterResponse& job);
  // `inventory` says what is free if a lock was refused, and is otherwise null.
  void AnswerProposal(int64_t proposal, const v1::Inventory* inventory);
  void SetWitnessReport(v1::WitnessReport report);
  void AnswerProbe(v1::ProbeAnswer answer);
  // `signal` is as in AgentReport.leaving_signal.
  void AnnounceLeaving(int signal);
  // Makes that announcement ask for the end of the whole job.
  void AskToStopJob() { next_.set_stop_job(true); }
  void SendHeartbeatNow() { heartbeat_at_ = context_.now; }

  // Emits a report if one is due. Call it after every event, and again by NextDeadline().
  void Advance();
  absl::Time NextDeadline() const;

 private:
  enum class StreamState { kClosed, kNew, kWriting, kIdle };

  void ScheduleHeartbeat();
  void Send();

  AgentContext& context_;
  SlotReconciler& slots_;
  Lease& lease_;
  v1::RegisterRequest registration_;
  bool registered_ = false;

  StreamState stream_ = StreamState::kClosed;
  int64_t first_serial_ = 0;
  // The fields of the next report, other than its serial and its slots.
  v1::AgentReport next_;
  // The inventory, if it has changed since the offer was made, and whether this stream lacks it.
  std::optional<v1::Inventory> inventory_;
  bool inventory_due_ = false;
  // The last answer to a health check. A stream that breaks may lose it, so each repeats it.
  std::optional<v1::Health> health_;
  // Each stream's first report repeats it.
  std::optional<v1::WitnessReport> witness_report_;

  absl::Duration heartbeat_interval_ = absl::InfiniteDuration();
  absl::Time heartbeat_at_ = absl::InfiniteFuture();
  absl::Time measure_at_ = absl::InfiniteFuture();
  // Tasks are measured for every second heartbeat.
  bool measures_next_ = false;
  absl::Time report_at_ = absl::InfiniteFuture();
};

}  // namespace muster
