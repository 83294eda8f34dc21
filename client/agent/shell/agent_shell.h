#pragma once

#include <deque>
#include <memory>

#include "absl/status/statusor.h"
#include "base/event_loop.h"
#include "client/agent/agent.h"
#include "client/agent/core/agent_core.h"
#include "client/agent/health/file_upkeep.h"
#include "client/agent/health/health_watch.h"
#include "client/agent/host/host_resources.h"
#include "client/agent/mpi/pmi_server.h"
#include "client/agent/output/task_output.h"
#include "client/agent/shell/control_stream.h"
#include "client/agent/shell/device_watch.h"
#include "client/agent/shell/gpu_meter.h"
#include "client/agent/shell/input_feed.h"
#include "client/agent/shell/keeper_link.h"
#include "client/agent/shell/suspension.h"
#include "client/agent/shell/witness_socket.h"
#include "client/watch/task_watcher.h"
#include "proto/ticket.h"

namespace muster {

// Drives an AgentCore: it turns signals, keepers' reports and the server's orders into events, and
// applies the effects. It decides nothing about the job.
//
// Its event loop never waits for the network, the spool's disk or a terminal. Threads do, and the
// destructor cancels and joins them. Make the shell while the process has one thread.
class AgentShell {
 public:
  AgentShell(AgentPlan plan, AgentOptions options, Ticket ticket,
             std::unique_ptr<HostResources> host);
  ~AgentShell() { connection_.Close(); }

  // Runs the agent to its end, and releases the host's resources. Call it once.
  absl::StatusOr<v1::Verdict> Run();

 private:
  AgentCore& CoreForEvent();
  void ApplyEffects();
  void Apply(AgentEffects effects);
  void SendReport(v1::AgentReport report);
  void OnRegistered();
  absl::Status StartTask(const v1::Assignment& assignment, KeeperOrder order);
  void AwaitConsole();

  const AgentPlan plan_;
  const AgentOptions options_;
  const Ticket ticket_;
  const std::unique_ptr<HostResources> host_;
  const WitnessPort witness_port_ = WitnessPort::Open(plan_);

  AgentCore core_;
  const CoreAccess core_access_ = [this]() -> AgentCore& { return CoreForEvent(); };
  // The core has had an event since its effects were last taken.
  bool effects_due_ = true;

  EventLoop loop_;
  const SignalWatch signals_;
  SuspensionAwareTimer timer_;
  Connection& connection_;
  ControlStream control_;
  WitnessSocket witness_socket_{loop_, core_access_, witness_port_};
  Uploader uploader_;
  Console console_;
  OutputSink sink_{uploader_, console_};
  DeviceWatch devices_;
  HealthWatch health_{loop_, plan_, *host_, devices_, [this](v1::Health health) {
                        CoreForEvent().HealthChecked(std::move(health));
                      }};
  FileUpkeep upkeep_{loop_};
  InputFeed input_;
  PmiServer pmi_;
  TaskWatcher watcher_;
  GpuMeter gpu_meter_{loop_, core_access_};
  // There is one for each slot.
  std::deque<KeeperLink> keepers_;
};

}  // namespace muster
