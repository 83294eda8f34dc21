#pragma once

#include <string>

#include "service/core/lifecycle/lifecycle.h"

namespace muster {

// Decides what it means for a live job when an agent comes, reports or goes. It has no state of its
// own: it changes the roster, and tells the lifecycle.
class AgentHandler {
 public:
  AgentHandler(JobContext& context, Roster& roster, JobProgress& progress, Lifecycle& lifecycle)
      : context_(context), roster_(roster), progress_(progress), lifecycle_(lifecycle) {}

  // Registers an agent, for the first time or again. It is `managed` if it has a control stream.
  absl::StatusOr<const Member*> Admit(const v1::RegisterRequest& request,
                                      const std::string& peer_host, bool managed);
  void Report(const Member& member, const v1::AgentReport& report);
  // The member's control stream has closed.
  void Disconnected(const Member& member);
  // The roster has marked the member as lost.
  void Lost(const Member& member);
  absl::Status Leave(const v1::LeaveRequest& request);
  absl::Status ReportHost(const v1::ReportHostRequest& request);

 private:
  void OnLeaseExpired(const Member& member);
  void OnSignalToAgent(const Member& member, int signal, bool stop_job);
  void RememberSuccess(const Member& member);

  JobContext& context_;
  Roster& roster_;
  JobProgress& progress_;
  Lifecycle& lifecycle_;
};

}  // namespace muster
