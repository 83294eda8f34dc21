#include "service/core/lifecycle/restart.h"

#include <algorithm>
#include <csignal>

#include "base/units.h"
#include "proto/errors/local_errors.h"
#include "proto/limits.h"
#include "proto/policy.h"
#include "service/core/membership/place_members.h"
#include "service/core/verdict/verdict.h"

namespace muster {
namespace {

// A shell that has run for longer has started, whatever it fails to find afterwards.
constexpr double kShellStartSeconds = 5;

double RunningSeconds(const Task& task) {
  return task.state.running_s() > 0 ? task.state.exited_s() - task.state.running_s() : 0;
}

// Whether the command is missing or is no program.
bool CouldNotStart(const Task& task) {
  const v1::Exit& exit = task.state.exit();
  if (exit.step() != v1::Exit::COMMAND || exit.induced()) return false;
  if (exit.code() != kExitNotFound && exit.code() != kExitCannotRun) return false;
  if (RunningSeconds(task) > kShellStartSeconds) return false;
  return SaysNoSuchProgram(exit.detail().empty() ? exit.stderr_tail() : exit.detail());
}

bool RanOutOfDisk(const Task& task) {
  if (task.succeeded()) return false;
  const std::string& error =
      task.error().message().empty() ? task.state.exit().stderr_tail() : task.error().message();
  return SaysDiskIsFull(error);
}

// A command that has started on a host before is only out of reach, as when a mount is away.
bool NeverStartsThere(const Attempt& attempt, const Task& task) {
  const record::Member& host = attempt.MemberOf(task).record;
  return host.managed() && !host.has_run() && CouldNotStart(task);
}

void NoteWhereCommandsRan(const Attempt& attempt, const Members& hosts, Roster& roster) {
  for (const Member* host : hosts) {
    const TaskList& tasks = attempt.TasksOn(*host);
    const auto ran = [](const Task* task) { return task->state.running_s() > 0; };
    const auto could_not = [&](const Task* task) {
      return !attempt.IsSidecar(*task) && CouldNotStart(*task);
    };
    if (!host->record.has_run() && std::ranges::any_of(tasks, ran) &&
        std::ranges::none_of(tasks, could_not)) {
      roster.SetHasRun(*host);
    }
  }
}

// Restarts without the member, at no cost. `why` is a clause about that member.
RestartDecision RestartWithout(const Member& member, absl::string_view why) {
  return {.restart = true,
          .reason = absl::StrCat("this restart does not count against --max-restarts, since ", why),
          .gives_way = &member};
}

RestartDecision GiveWay(const Member& member, absl::string_view fault) {
  return RestartWithout(member, absl::StrCat("on ", member.name(), ", ", fault));
}

// Bars each host on which a command cannot start. The job goes on only if others can do the work.
RestartDecision LeaveHostsWithoutCommand(const record::Job& job, const JobProgress& progress,
                                         const Attempt& attempt, const Task& culprit,
                                         Roster& roster) {
  for (const Task* task :
       attempt.MainTasksWhere([&](const Task& one) { return NeverStartsThere(attempt, one); })) {
    const Member& host = attempt.MemberOf(*task);
    if (host.record.cannot_start().empty()) roster.SetCannotStart(host, "the command cannot start");
  }
  const absl::StatusOr<JobPlacement> placement = BestCasePlacement(job, roster);
  if (placement.ok() &&
      (MayChangeSize(job.shape()) || CountPlacedTasks(job.shape(), *placement) >= attempt.size())) {
    return GiveWay(attempt.MemberOf(culprit), attempt.MemberOf(culprit).fault());
  }
  RestartDecision decision = {.reason = "a command that cannot start is not retried on its host"};
  if (HasRestartLeft(job.policy(), progress->restarts())) decision.note = decision.reason;
  return decision;
}

// Returns a decision if a sick host explains the failure and the job can do without it, or if that
// is not known yet. `culprit` is null if the verdict names none.
std::optional<RestartDecision> LeaveSickHost(const record::Job& job, const Attempt& attempt,
                                             const Members& hosts, const Task* culprit,
                                             Roster& roster, HealthChecks& health) {
  const bool has_idle_host = std::ranges::any_of(roster.members(), [&](const Member& member) {
    return member.available() && member.fault().empty() && attempt.TasksOn(member).empty();
  });
  if (!has_idle_host && !ExpectsHost(roster) && !MayChangeSize(job.shape())) return std::nullopt;
  if (!health.Settle(hosts)) return RestartDecision{.awaits_health = true};

  Members suspects = culprit != nullptr ? Members{&attempt.MemberOf(*culprit)} : hosts;
  // The disk may be one that no check looks at, or the task may have cleaned up on its way out.
  const auto out_of_disk_elsewhere = [&](const Task& task) {
    return &attempt.MemberOf(task) != suspects[0] && RanOutOfDisk(task);
  };
  if (culprit != nullptr && suspects[0]->fault().empty() && RanOutOfDisk(*culprit) &&
      attempt.MainTasksWhere(out_of_disk_elsewhere).empty()) {
    if (suspects[0]->record.blame() < kBlameToGiveWay) roster.Blame(*suspects[0], kBlameToGiveWay);
  } else {
    std::erase_if(suspects, [](const Member* member) { return member->fault().empty(); });
  }
  std::erase_if(suspects, [](const Member* member) { return !HasFreeRestartLeft(*member); });
  if (suspects.empty()) return std::nullopt;
  const auto has_fault = [](const Member* member) { return !member->fault().empty(); };
  const auto give_way = [&](const Member* member) {
    return GiveWay(*member, has_fault(member) ? member->fault() : "a disk ran out of space");
  };
  // The next attempt waits for a spare whose login is still under way.
  if (!has_idle_host && ExpectsHost(roster) && std::ranges::count_if(hosts, has_fault) <= 1) {
    return give_way(suspects[0]);
  }

  const absl::StatusOr<JobPlacement> placement = ChoosePlacement(job, roster, attempt.placement());
  if (!placement.ok()) return std::nullopt;
  const Members next_hosts = HostsOf(*placement, roster);
  if (!health.Settle(next_hosts)) return RestartDecision{.awaits_health = true};
  if (std::ranges::any_of(next_hosts, has_fault)) return std::nullopt;
  for (const Member* suspect : suspects) {
    if (std::ranges::count(next_hosts, suspect) == 0) return give_way(suspect);
  }
  return std::nullopt;
}

// Taking a host back must not cost a job the restarts that it would have had without that host. So
// this returns a decision if the attempt has lost one such host alone, and can go on without it.
std::optional<RestartDecision> LeaveReturnedHost(const record::Job& job, Members hosts,
                                                 const v1::Verdict& verdict, const Roster& roster) {
  std::erase_if(hosts, [](const Member* host) { return !host->gone(); });
  const bool for_want_of_host =
      verdict.cause() == v1::Verdict::HOST_LOST || verdict.cause() == v1::Verdict::STOP_REQUESTED;
  if (!for_want_of_host || hosts.size() != 1 || !hosts[0]->record.came_back() ||
      !HasFreeRestartLeft(*hosts[0]) || !BestCasePlacement(job, roster).ok()) {
    return std::nullopt;
  }
  return RestartWithout(*hosts[0], hosts[0]->name() + " had already been lost once");
}

// A launcher logs in again to the hosts that it has lost, but starts no second agent on its own
// host, which is where its embedded server runs.
bool LauncherMayTakeHostsBack(const Roster& roster) {
  const auto is_gone_for_good = [](const Member& member) {
    return member.gone() && !member.remote() && member.record.registered_at() != 0 &&
           !member.record.replaced();
  };
  return std::ranges::any_of(roster.members(), &Member::remote) &&
         std::ranges::none_of(roster.members(), is_gone_for_good);
}

}  // namespace

RestartDecision DecideRestart(const JobContext& context, const JobProgress& progress,
                              const Attempt& attempt, const v1::Verdict& verdict, Roster& roster,
                              HealthChecks& health) {
  if (verdict.result() == v1::Verdict::SUCCEEDED) return {false, "the tasks have finished"};
  if (progress->stop_signal() != 0) return {false, "the job was told to stop"};
  const Members hosts = HostsOf(attempt.placement(), roster);
  NoteWhereCommandsRan(attempt, hosts, roster);
  if (verdict.cause() == v1::Verdict::RESIZED) {
    return {true, "growing does not count against --max-restarts"};
  }

  const Task* culprit =
      verdict.culprits().empty() ? nullptr : attempt.Find(verdict.culprits(0).task());
  const bool has_lost_host = std::ranges::any_of(hosts, &Member::gone);
  // A job that expects no second attempt does not wait for a lost host's tasks to stop.
  const bool may_move = !has_lost_host || MayRestart(context.job.shape(), context.job.policy());
  if (may_move && culprit != nullptr && NeverStartsThere(attempt, *culprit)) {
    return LeaveHostsWithoutCommand(context.job, progress, attempt, *culprit, roster);
  }
  std::optional<RestartDecision> free_restart =
      has_lost_host ? LeaveReturnedHost(context.job, hosts, verdict, roster)
                    : LeaveSickHost(context.job, attempt, hosts, culprit, roster, health);
  if (free_restart) return *std::move(free_restart);
  const v1::Policy& policy = context.job.policy();
  const std::string spent =
      absl::StrCat(progress->restarts(), " of ", policy.max_restarts(), " restarts used");
  if (!HasRestartLeft(policy, progress->restarts())) return {false, spent};
  if (roster.all_left()) return {false, "all its agents have left"};
  if (!AcceptsNewHosts(context, roster, progress->attempt() + 1) &&
      FindHopeless(context.job, roster)) {
    return {false, "too few of the launcher's hosts are left"};
  }
  return {true, spent};
}

bool ExpectsHost(const Roster& roster) {
  return roster.pending() > 0 && std::ranges::any_of(roster.members(), [](const Member& member) {
           return member.record.state() == record::Member::EXPECTED;
         });
}

bool AcceptsNewHosts(const JobContext& context, const Roster& roster, int attempt) {
  if (!context.job.launched()) return true;
  if (attempt == 0) return false;
  return context.outbox.durable() || LauncherMayTakeHostsBack(roster);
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
