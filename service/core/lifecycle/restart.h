// Whether a job can go on: after an attempt has failed, or after hosts were lost while it gathers.
#pragma once

#include <optional>
#include <string>

#include "service/core/attempt/job_progress.h"
#include "service/core/lifecycle/health_checks.h"

namespace muster {

// Whether the member may yet cost the job an attempt for which no restart is spent. A job that
// makes each host sick in turn must still run out of restarts.
inline bool HasFreeRestartLeft(const Member& member) {
  constexpr int kMostFreeRestarts = 3;
  return member.record.free_restarts() < kMostFreeRestarts;
}

// Whether a launcher is still starting an agent, which could stand in for a sick host.
bool ExpectsHost(const Roster& roster);

struct RestartDecision {
  bool restart = false;
  // Why, or why not, in words for the attempt's last event.
  std::string reason;
  // If this is set, the restart is not counted, because the job leaves that member.
  const Member* gives_way = nullptr;
  // Nothing is decided yet. Ask again when the roster or the members' health has changed.
  bool awaits_health = false;
  // What the user should read below the verdict. It may be empty.
  std::string note;
};

// Decides whether another attempt follows `attempt`, whose workers and services are all closed and
// which ends with `verdict`. It records in the roster what the attempt has shown about its hosts,
// and may be called again. Costs O(tasks).
RestartDecision DecideRestart(const JobContext& context, const JobProgress& progress,
                              const Attempt& attempt, const v1::Verdict& verdict, Roster& roster,
                              HealthChecks& health);

// Whether new agents can be expected to join that attempt: any that a user or a scheduler starts,
// or those that a launcher starts on hosts that it had lost. Costs O(members).
bool AcceptsNewHosts(const JobContext& context, const Roster& roster, int attempt);

// For a job that accepts no new hosts: returns a verdict if it has lost so many that no wait can
// complete it. Costs O(tasks).
std::optional<v1::Verdict> FindHopeless(const record::Job& job, const Roster& roster);

// Returns the verdict on a gathering job that all its agents have left. It has failed if one of
// them lost the server, and was stopped if they all chose to go.
v1::Verdict JudgeAllLeft(const Roster& roster);

}  // namespace muster
