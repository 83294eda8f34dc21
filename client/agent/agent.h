// The agent: one process and one connection for all of a job's tasks on a host.
#pragma once

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "client/agent/plan.pb.h"
#include "muster/v1/agent.pb.h"
#include "muster/v1/control.pb.h"

namespace muster {

// Every hook may be empty.
struct AgentOptions {
  // Called once the ports are held and the keepers forked, and before anything
  // connects. It may block, and may set the plan's `ticket`, `job`, `run_id`,
  // `advertise_host` and `server_host`. Signals still act as the caller left them.
  std::function<absl::Status(AgentPlan& plan)> gate;
  // Called once, from the agent's loop, when the server first accepts the agent.
  // It must not block.
  std::function<void(const v1::RegisterResponse& response)> on_registered;
  // Called with a function by which any thread can stop the job's tasks here without the server,
  // and with an empty one when that is no longer possible.
  using StopHandler = std::function<void(const v1::StopJobRequest& request)>;
  std::function<void(StopHandler handler)> set_stop_handler;
  // Called from the agent's loop as each task is started. It must not block.
  std::function<void(int attempt)> on_task_start;
  // Called once the tasks here are gone, unless the agent has left a job that may go on without it.
  std::function<void()> on_job_end;

  // These may block: they are called in order on a thread of their own.
  // This gets a line about once a heartbeat while the job gathers: "14/16 registered, ...".
  std::function<void(const std::string& waiting_for)> on_waiting;
  // This gets the job's notices and the agent's own, such as that the server is away.
  std::function<void(const std::string& text)> on_notice;

  // Print this agent's own tasks' output, prefixed, on its stdout and stderr. If
  // those block, the output waits on disk and nothing else does.
  bool echo_output = false;
  // The job's stdin task, if it is here, reads this process's stdin. Otherwise
  // it reads what the launcher sends through the server.
  bool own_stdin = false;
};

// Runs the plan until the job has ended, or the agent has left it, and every task here is gone. The
// process must have one thread and its standard descriptors, and must not have used gRPC, because
// this forks. Its main() must call RunKeeperIfAsked(). This blocks SIGTERM, SIGINT, SIGHUP, SIGUSR1
// and SIGUSR2 for good, and may kill children that are in other sessions. gRPC's own threads stay,
// so the caller prints the result and calls _exit().
//
// Returns the verdict, whose `exit_code` is the status to exit with. It is the
// agent's own where the server gave none: the server was lost or never came, or
// a signal made the agent leave. Returns an error if the agent could not start
// or the server refused it; see AgentExitCode().
absl::StatusOr<v1::Verdict> RunAgent(AgentPlan plan, const AgentOptions& options);

// Returns the verdict's code, or 2 for an error that the call caused, or 125 for any other.
int AgentExitCode(const absl::StatusOr<v1::Verdict>& result);

}  // namespace muster
