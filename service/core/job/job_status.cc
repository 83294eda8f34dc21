#include "service/core/job/job_status.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "base/units.h"
#include "service/core/watch/stragglers.h"

namespace muster {
namespace {

constexpr size_t kMostUrls = 100;
constexpr size_t kLongestUrl = 2048;

v1::HostStatus::State StateOf(const Member& member, const Attempt* attempt) {
  if (member.record.leaving()) return v1::HostStatus::LEFT;
  switch (member.record.state()) {
    case record::Member::EXPECTED:
      return v1::HostStatus::EXPECTED;
    case record::Member::DISCONNECTED:
      return v1::HostStatus::DISCONNECTED;
    case record::Member::LOST:
      return v1::HostStatus::LOST;
    default:
      // While the job gathers, a fault that all hosts share may yet be put up with.
      if (attempt != nullptr ? attempt->TasksOn(member).empty() && !member.fault().empty()
                             : member.unfit()) {
        return v1::HostStatus::SICK;
      }
      return (attempt != nullptr ? attempt->TasksOn(member).empty() : member.record.spare())
                 ? v1::HostStatus::SPARE
                 : v1::HostStatus::ACTIVE;
  }
}

void MarkStragglers(v1::JobStatus& status) {
  std::vector<const v1::WaitHistory*> histories;
  histories.reserve(status.tasks_size());
  for (const v1::TaskStatus& task : status.tasks()) {
    histories.push_back(&task.state().wait_history());
  }
  std::vector<v1::TaskId> stragglers;
  for (const int place : FindStragglers(histories)) {
    status.mutable_tasks(place)->set_straggler(true);
    stragglers.push_back(status.tasks(place).task());
  }
  status.set_stragglers(FormatTasks(stragglers));
}

v1::TaskCounts CountTasks(const Attempt& attempt) {
  const Attempt::Counts& counts = attempt.counts();
  v1::TaskCounts tasks;
  const int moving = counts.unexited - counts.without_progress;
  // A task whose host was lost during its init is both unready and ended.
  tasks.set_starting(std::min(counts.unready, moving));
  tasks.set_running(moving - tasks.starting());
  tasks.set_no_progress(counts.without_progress);
  tasks.set_finalizing(counts.open - counts.unexited);
  tasks.set_ended(attempt.size() - counts.open);
  return tasks;
}

}  // namespace

v1::JobStatus BriefStatus(const JobContext& context, const LiveJob& live, const KeyStore& keys,
                          const Shortfall& shortfall) {
  const record::Job& job = context.job;
  const JobProgress& progress = live.progress;
  v1::JobStatus status;
  status.set_id(job.id());
  status.set_name(job.name());
  status.set_run_id(job.run_id());
  status.set_user(job.user());
  status.set_host_list(live.roster.HostList());
  *status.mutable_shape() = job.shape();
  *status.mutable_policy() = job.policy();
  status.set_created_at(job.created_at());
  status.set_now_at(ToSeconds(context.now()));
  status.set_phase(progress->phase());
  status.set_attempt(progress->attempt());
  status.set_restarts(progress->restarts());
  status.set_attempt_at(progress->attempt_at());
  status.set_placed_at(progress->placed_at());
  *status.mutable_earlier_attempts() = progress->earlier_attempts();
  *status.mutable_notices() = progress->notices();
  progress.AccountForTime(status);
  if (progress->restart_at() > status.now_at()) status.set_restart_at(progress->restart_at());
  *status.mutable_counters() = context.counters;
  if (const Attempt* attempt = live.lifecycle.attempt()) {
    status.set_tasks_wanted(attempt->size());
    status.set_tasks_registered(attempt->size());
    *status.mutable_task_counts() = CountTasks(*attempt);
  } else {
    status.set_tasks_wanted(shortfall.wanted);
    status.set_tasks_registered(shortfall.registered);
    status.set_waiting_for(shortfall.text);
    status.set_waits_for_resources(shortfall.only_resources);
  }
  if (AttemptRunner* runner = live.lifecycle.runner(); runner && runner->fence().waiting()) {
    const Fence::Wait wait = runner->fence().Describe();
    status.set_takeover(wait.text);
    status.set_takeover_at(ToSeconds(wait.until));
  }
  keys.Scan(kUrlKeys, [&](const std::string& key, const StoredValue& url) {
    if (!url.deleted) {
      const std::string text = url.large != nullptr
                                   ? std::string(url.large->bytes().Subcord(0, kLongestUrl))
                                   : url.small.substr(0, kLongestUrl);
      (*status.mutable_urls())[Printable(key.substr(sizeof(kUrlKeys) - 1))] =
          Printable(absl::StripAsciiWhitespace(text));
    }
    return status.urls().size() < kMostUrls;
  });
  return status;
}

void AddTasksAndHosts(const LiveJob& live, v1::JobStatus& status) {
  *status.mutable_usage() = live.usage.history();
  const Attempt* attempt = live.lifecycle.attempt();
  for (const Member& member : live.roster.members()) {
    v1::HostStatus& host = *status.add_hosts();
    host.set_name(member.name());
    host.set_state(StateOf(member, attempt));
    host.set_address(attempt != nullptr ? attempt->HostOf(member) : member.offer().host());
    host.set_slots(member.offer().slots_size());
    host.set_pid(member.record.request().pid());
    host.set_registered_at(member.record.registered_at());
    if (member.record.registered_at() != 0) host.set_last_heard_at(ToSeconds(member.last_heard));
    if (member.offer().has_inventory()) *host.mutable_inventory() = member.offer().inventory();
    host.set_error(member.record.error());
    host.set_fault(member.fault());
    if (member.offer().has_node_rank()) host.set_node_rank(member.offer().node_rank());
    host.set_login(member.record.request().login());
    if (live.roster.IsOverdue(member)) host.set_lost_at(ToSeconds(live.roster.LostAt(member)));
  }
  if (attempt == nullptr) return;
  for (const Task& task : attempt->tasks()) {
    if (task.placed()) *status.add_tasks() = attempt->StatusOf(task);
  }
  MarkStragglers(status);
}

}  // namespace muster
