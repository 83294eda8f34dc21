#include "deploy/plan/job_options.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "base/text.h"
#include "deploy/plan/extra_arguments.h"
#include "deploy/plan/job_file.h"
#include "deploy/plan/join_plan.h"
#include "deploy/plan/nested_launchers.h"
#include "deploy/plan/option_table.h"
#include "deploy/plan/roles.h"
#include "deploy/plan/run_plan.h"

namespace muster {

std::vector<Option> JobOptions::WithSharedOptions(std::vector<Option> own) {
  absl::c_move(SharedOptionTable(flags_), std::back_inserter(own));
  for (Option& option : own) {
    option.set = [this, set = option.set, key = option.Key()](const std::string& value) {
      uses_.emplace_back(key, value);
      return set(value);
    };
  }
  own.insert(own.begin(),
             {"-f,--file", "FILE", "Read the job from a YAML file; the other options override it",
              Store(file_, ParseText)})
      ->group = "Job";
  return own;
}

absl::StatusOr<JobSettings> JobOptions::MergeFileAndFlags(
    const std::vector<std::string>& words) const {
  JobSettings job;
  if (file_text_) {
    RETURN_IF_ERROR(ParseJobFile(*file_text_, Printable(file_), job));
  } else if (!file_.empty()) {
    RETURN_IF_ERROR(LoadJobFile(file_, job));
  }
  // These flags replace the file's lists, where the others add to them.
  if (!flags_.hosts.empty() || !flags_.hostfiles.empty()) job.hosts = job.hostfiles = {};
  if (!flags_.task.init.empty()) job.task.init.clear();
  for (RoleSettings& role : job.roles) role.declared = false;
  std::vector<Option> table = JobKeyTable(job);
  absl::c_move(JoinOptionTable(job), std::back_inserter(table));
  for (const auto& [key, value] : uses_) {
    RETURN_IF_ERROR(std::ranges::find(table, key, &Option::Key)->set(value));
  }
  job.flags = flags_.task;
  if (!file_.empty() && AreOnlyArguments(words)) {
    RETURN_IF_ERROR(AppendArguments(words, job));
  } else if (!words.empty()) {
    job.task.command = job.flags.command = TaskCommand{.argv = words};
  }
  RETURN_IF_ERROR(DropEmptyRoles(job));
  return job;
}

std::vector<Option> JobOptions::RunOptions() { return WithSharedOptions(RunOptionTable(flags_)); }
std::vector<Option> JobOptions::JoinOptions() { return WithSharedOptions(JoinOptionTable(flags_)); }

std::vector<Option> JobOptions::HostOptions(const std::vector<std::string>& other_keys) {
  constexpr absl::string_view kKeys[] = {"file", "hosts", "hostfile", "exclude", "ssh-command"};
  std::vector<Option> options = RunOptions();
  std::erase_if(options, [&](const Option& option) {
    return !absl::c_linear_search(kKeys, option.Key()) &&
           !absl::c_linear_search(other_keys, option.Key());
  });
  for (Option& option : options) option.group.clear();
  return options;
}

absl::StatusOr<Plan> JobOptions::MakePlan(const LauncherEnv& environment,
                                          bool needs_command) const {
  ASSIGN_OR_RETURN(JobSettings job, MergeFileAndFlags(command_));
  if (job.name.empty()) job.name = DefaultJobName(file_, command_);
  ASSIGN_OR_RETURN(Plan plan, PlanRun(std::move(job), environment, needs_command));
  RETURN_IF_ERROR(CheckNestedLaunchers(plan, environment));
  return plan;
}

absl::StatusOr<HostsPlan> JobOptions::MakeHostsPlan(const LauncherEnv& environment) const {
  ASSIGN_OR_RETURN(const JobSettings whole, MergeFileAndFlags(/*words=*/{}));
  JobSettings job = {
      .task = {.init = whole.task.init, .env = whole.task.env, .cwd = whole.task.cwd},
      .per_host = 1,
      .hosts = whole.hosts,
      .hostfiles = whole.hostfiles,
      .exclude = whole.exclude,
      .launch = {.ssh_command = whole.launch.ssh_command}};
  // ssh and pdsh have taught users to quote a pipeline as one word.
  const bool is_script = command_.size() == 1 && ShellQuote(command_[0]) != command_[0];
  job.task.command = is_script ? TaskCommand{.shell = command_[0]} : TaskCommand{.argv = command_};
  ASSIGN_OR_RETURN(Plan plan, PlanRun(std::move(job), environment, /*needs_command=*/false));
  return HostsPlan{.plan = std::move(plan), .cwd_is_default = !whole.task.cwd};
}

absl::StatusOr<AgentPlan> JobOptions::MakeJoinPlan(const LauncherEnv& environment) const {
  ASSIGN_OR_RETURN(const JobSettings job, MergeFileAndFlags(command_));
  ASSIGN_OR_RETURN(AgentPlan plan, PlanJoin(job, environment));
  RETURN_IF_ERROR(CheckNestedLaunchers(plan, environment));
  return plan;
}

}  // namespace muster
