#include "client/agent/agent.h"

#include <memory>
#include <utility>

#include "base/diagnostics.h"
#include "base/file_wait.h"
#include "base/status.h"
#include "client/agent/host/host_resources.h"
#include "client/agent/shell/agent_shell.h"
#include "proto/limits.h"
#include "proto/ticket.h"

namespace muster {
namespace {

// Destroys the shell, which cancels and joins its threads. Nothing can interrupt a DNS look-up or
// a write to a hung file system, so a thread that is stuck in one is left to the process's exit.
void DestroyShell(std::unique_ptr<AgentShell> shell) {
  constexpr absl::Duration kJoinTimeout = absl::Milliseconds(500);
  const AbandonableQueue thread;
  thread->Post([shell = shell.release()] { delete shell; });
  const bool joined = thread->Drain(kJoinTimeout);
  LOG_IF(WARNING, !joined) << "exiting without a thread that is stuck in a system call";
}

}  // namespace

absl::StatusOr<v1::Verdict> RunAgent(AgentPlan plan, const AgentOptions& options) {
  ASSIGN_OR_RETURN(std::unique_ptr<HostResources> host,
                   HostResources::Acquire(plan, options.on_notice));
  if (options.gate) RETURN_IF_ERROR(options.gate(plan));
  ASSIGN_OR_RETURN(Ticket ticket, ParseTicket(plan.ticket()));
  auto shell =
      std::make_unique<AgentShell>(std::move(plan), options, std::move(ticket), std::move(host));
  absl::StatusOr<v1::Verdict> result = shell->Run();
  DestroyShell(std::move(shell));
  VLOG(1) << "finished with status " << AgentExitCode(result);
  return result;
}

int AgentExitCode(const absl::StatusOr<v1::Verdict>& result) {
  if (result.ok()) return result->exit_code();
  switch (result.status().code()) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kAlreadyExists:
    case absl::StatusCode::kOutOfRange:
      return kExitWrongCall;
    default:
      return kExitGaveUp;
  }
}

}  // namespace muster
