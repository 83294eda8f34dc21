#include "deploy/plan/job_options.h"

#include "absl/algorithm/container.h"
#include "base/status.h"
#include "deploy/plan/job_file.h"
#include "deploy/plan/join_plan.h"
#include "deploy/plan/option_table.h"
#include "deploy/plan/roles.h"
#include "deploy/plan/run_plan.h"

namespace muster {
namespace {

std::vector<Option> WholeOptionTable(JobSettings& job) {
  std::vector<Option> table = JobKeyTable(job);
  absl::c_move(JoinOptionTable(job), std::back_inserter(table));
  return table;
}

}  // namespace

// A flag is checked at once, by setting `flags`. With a job file, it is set again
// on top of what the file says.
struct JobOptions::State {
  std::vector<Option> Recorded(std::vector<Option> options) {
    for (Option& option : options) {
      option.set = [this, set = option.set, names = option.names](const std::string& value) {
        uses.emplace_back(names, value);
        return set(value);
      };
    }
    return options;
  }

  std::vector<Option> WithShared(std::vector<Option> own) {
    std::vector<Option> options = {{.names = "-f,--file",
                                    .value_name = "FILE",
                                    .help = "A job file in YAML; flags override it",
                                    .set = Store(file, ParseText),
                                    .group = "Job"}};
    absl::c_move(Recorded(std::move(own)), std::back_inserter(options));
    absl::c_move(Recorded(SharedOptionTable(flags)), std::back_inserter(options));
    return options;
  }

  absl::StatusOr<JobSettings> FileUnderFlags() const {
    JobSettings job;
    RETURN_IF_ERROR(LoadJobFile(file, job));
    if (!flags.hosts.empty() || !flags.hostfiles.empty()) job.hosts = job.hostfiles = {};
    if (!flags.task.init.empty()) job.task.init.clear();
    for (RoleSettings& role : job.roles) role.declared = false;
    const std::vector<Option> table = WholeOptionTable(job);
    for (const auto& use : uses) {
      const auto option = absl::c_find_if(table, [&](auto& o) { return o.names == use.first; });
      RETURN_IF_ERROR(option->set(use.second));
    }
    return job;
  }

  absl::StatusOr<JobSettings> Merged() const {
    ASSIGN_OR_RETURN(JobSettings job, file.empty() ? flags : FileUnderFlags());
    job.flags = flags.task;
    if (!command.empty()) job.task.command = job.flags.command = TaskCommand{.argv = command};
    RETURN_IF_ERROR(DropEmptyRoles(job));
    return job;
  }

  std::string file;
  std::vector<std::string> command;
  JobSettings flags;
  std::vector<std::pair<std::string, std::string>> uses;
};

JobOptions::JobOptions() : state_(std::make_unique<State>()) {}
JobOptions::~JobOptions() = default;

std::vector<Option> JobOptions::RunOptions() {
  return state_->WithShared(RunOptionTable(state_->flags));
}

std::vector<Option> JobOptions::JoinOptions() {
  return state_->WithShared(JoinOptionTable(state_->flags));
}

std::vector<Option> JobOptions::HostOptions() {
  constexpr absl::string_view kKeys[] = {"file", "hosts", "hostfile", "exclude",   "ssh-command",
                                         "cwd",  "env",   "iface",    "port-range"};
  std::vector<Option> options = RunOptions();
  std::erase_if(options, [&](const Option& o) { return !absl::c_linear_search(kKeys, KeyOf(o)); });
  for (Option& option : options) option.group.clear();
  return options;
}

std::vector<std::string>* JobOptions::command() { return &state_->command; }

absl::StatusOr<Plan> JobOptions::MakePlan(const LauncherEnv& environment,
                                          bool needs_command) const {
  ASSIGN_OR_RETURN(JobSettings job, state_->Merged());
  if (job.name.empty()) job.name = DefaultJobName(state_->file, state_->command);
  return PlanRun(job, environment, needs_command);
}

absl::StatusOr<AgentPlan> JobOptions::MakeJoinPlan(const LauncherEnv& environment) const {
  ASSIGN_OR_RETURN(const JobSettings job, state_->Merged());
  return PlanJoin(job, environment);
}

}  // namespace muster
