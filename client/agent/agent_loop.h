// An agent from its first connection to its end.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/agent/agent.h"
#include "client/agent/agent_signals.h"
#include "client/agent/crew.h"
#include "client/agent/lease.h"
#include "client/agent/output/echo.h"
#include "client/agent/output/uploader.h"
#include "client/agent/server_link.h"
#include "client/connection.h"
#include "proto/ticket.h"

namespace muster {

// The loop itself never waits for the network, a disk or a terminal. Threads do, and
// may still be doing so when Run() returns, so it must never be destroyed.
class AgentLoop {
 public:
  // `premises` must last until Run() has returned, which vacates them.
  AgentLoop(AgentPlan plan, AgentOptions options, Ticket ticket, Premises& premises);

  absl::StatusOr<v1::Verdict> Run();

 private:
  v1::RegisterRequest Registration() const;
  void Turn();
  bool Finished();
  void FinishShowing();

  void Obey(v1::AgentOrder& order, double sent_at);
  void Settle(const v1::RegisterResponse& response);
  void LoseStream(const absl::Status& why);
  void ActOnSignal(int signal);
  void NoticeSuspension();
  void CheckLease();
  void LimitDraining();
  void ScheduleHeartbeat();
  void Report();

  // Stops the tasks and takes no more. The first result stands.
  void Leave(int signal, absl::StatusOr<v1::Verdict> result);
  void LeaveOnSignal(int signal);
  void GiveUp(const std::string& why);
  void Tell(std::string text) { announcer_.Call(options_.on_notice, std::move(text)); }

  const AgentPlan plan_;
  const AgentOptions options_;
  const Ticket ticket_;
  Premises& premises_;

  AgentSignals signals_;
  Poller poller_;
  Wakeup wakeup_;
  Announcer announcer_{wakeup_};
  InputFeed input_;
  Connection connection_;
  ServerLink link_;

  // These exist from the first registration on.
  v1::RegisterResponse job_;
  std::optional<Uploader> uploader_;
  std::optional<Echo> echo_;
  std::optional<OutputSink> sink_;
  std::optional<Crew> crew_;

  // When the present stream was accepted.
  std::optional<double> connected_at_;
  int failed_streams_ = 0;
  absl::Status last_failure_;
  // Until the first registration, the end of the wait for the server.
  Lease lease_;
  // Reports sent before the host last resumed renew nothing.
  double resumed_at_ = 0;
  int last_notice_ = 0;

  double heartbeat_at_ = kNever;
  double measure_at_ = kNever;
  double report_at_ = kNever;
  int64_t reported_input_ = 0;

  std::optional<absl::StatusOr<v1::Verdict>> result_;
  bool judged_by_server_ = false;
  int leaving_signal_ = 0;
  int requests_to_leave_ = 0;
  std::optional<double> farewell_until_;
};

}  // namespace muster
