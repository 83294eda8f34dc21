#include "client/agent/agent.h"

#include <memory>
#include <utility>

#include "base/status.h"
#include "client/agent/agent_loop.h"
#include "client/agent/premises.h"
#include "proto/limits.h"
#include "proto/ticket.h"

namespace muster {

absl::StatusOr<v1::Verdict> RunAgent(AgentPlan plan, const AgentOptions& options) {
  ASSIGN_OR_RETURN(std::unique_ptr<Premises> premises, Premises::Take(plan));
  if (options.gate) RETURN_IF_ERROR(options.gate(plan));
  ASSIGN_OR_RETURN(Ticket ticket, ParseTicket(plan.ticket()));
  // Never deleted: its threads may be blocked in gRPC or on a terminal. It vacates the
  // premises, and the disk frees their directory during the exit, which others need not await.
  static AgentLoop* loop = nullptr;
  loop = new AgentLoop(std::move(plan), options, std::move(ticket), *premises.release());
  return loop->Run();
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
