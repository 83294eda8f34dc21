#include "service/core/lifecycle/restart.h"

#include <csignal>

#include "base/units.h"
#include "proto/policy.h"
#include "service/core/membership/place_members.h"
#include "service/core/verdict/verdict.h"

namespace muster {

RestartDecision DecideRestart(const JobContext& context, const JobProgress& progress,
                              const Roster& roster, const v1::Verdict& verdict) {
  if (verdict.result() == v1::Verdict::SUCCEEDED) return {false, "the tasks have finished"};
  if (progress->stop_signal() != 0) return {false, "the job was told to stop"};
  if (verdict.cause() == v1::Verdict::RESIZED) return {true, "growing spends no restart"};
  const v1::Policy& policy = context.job.policy();
  const std::string spent =
      absl::StrCat(progress->restarts(), " of ", policy.max_restarts(), " restarts spent");
  if (!HasRestartLeft(policy, progress->restarts())) return {false, spent};
  if (roster.all_left()) return {false, "all its agents have left"};
  if (!AcceptsNewHosts(context, progress->attempt() + 1) && FindHopeless(context.job, roster)) {
    return {false, "too few of the launcher's hosts are left"};
  }
  return {true, spent};
}

bool AcceptsNewHosts(const JobContext& context, int attempt) {
  return !context.job.launched() || (context.outbox.durable() && attempt > 0);
}

std::optional<v1::Verdict> FindHopeless(const record::Job& job, const Roster& roster) {
  int hosts = 0;
  bool slots_known = true;
  for (const Member& member : roster.members()) {
    if (member.gone()) continue;
    ++hosts;
    slots_known &=
        member.record.state() != record::Member::EXPECTED || !member.offer().slots().empty();
  }
  const bool may_fit =
      slots_known ? BestCasePlacement(job, roster).ok() : hosts >= job.shape().min_nodes();
  return may_fit ? std::nullopt : BlameLostHosts(roster);
}

v1::Verdict JudgeAllLeft(const Roster& roster) {
  for (const Member& member : roster.members()) {
    if (!member.record.lease_expired()) continue;
    return GaveUp(
        v1::Verdict::HOST_LOST,
        absl::StrCat("all its agents have left; the one on ", member.name(),
                     " was out of touch with the server for ",
                     HumanDuration(roster.LeaseDuration(member)), " (--reconnect-window)"));
  }
  return Stopped(SIGTERM, "because all its agents have left");
}

}  // namespace muster
