#include "tools/cli/commands/run.h"

#include <utility>

#include "base/console.h"
#include "base/status.h"
#include "deploy/plan/job_options.h"
#include "tools/cli/command.h"
#include "tools/cli/commands/view_options.h"
#include "tools/cli/job_lookup/locator.h"
#include "tools/record/summarize.h"
#include "tools/run/run_job.h"

namespace muster {
namespace {

class RunCommand : public Command {
 public:
  void TakeOver(const RunRecords::Found& earlier) {
    const RunRecipe& recipe = earlier.record.recipe;
    rerun_of_ = earlier.record.summary.job_id();
    if (recipe.has_job_file_text()) job_.SetFileText(recipe.job_file_text());
    if (!recipe.has_snapshot()) return;
    earlier_run_ = earlier.record.summary;
    *recipe_.mutable_snapshot() = recipe.snapshot();
    earlier_blocks_ = RunBlockDirectory(earlier.state, rerun_of_);
  }

  Syntax Describe() override {
    Syntax syntax = {
        .usage = "[OPTIONS] [--] COMMAND...",
        .description =
            "Starts a job on this host, on others over ssh, or on those of its allocation, "
            "and shows its output until it ends. Other hosts need nothing installed. Ctrl-C stops "
            "the job, and a second one kills its tasks. The exit status is that of the task at "
            "fault.",
        .options = job_.RunOptions(),
        .trailing = job_.command(),
        .examples = {
            {"Four tasks on this host", "muster run -n 4 -- python train.py"},
            {"One task for each GPU of sixteen hosts",
             "muster run -H 'gpu[01-16]' --per-host gpu -- python train.py"},
            {"A parameter server and two workers",
             "muster run --role ps=1 --role worker=2 -- python ps.py --ps_hosts={ps_hosts}"},
            {"A job file, left running after you log out", "muster run -f job.yaml --detach"},
        }};
    Option ticket = server_.TicketOption();
    ticket.help = "Run the job on this ticket's standing server, and start none";
    syntax.options.push_back(std::move(ticket));
    syntax.options.push_back(server_.StateDirOption());
    for (Option& option : view_.Describe()) syntax.options.push_back(std::move(option));
    for (Option& option : syntax.options) RecordUsesOf(option);
    return syntax;
  }

  absl::StatusOr<int> Run() override {
    const LauncherEnv environment = LauncherEnv::Own();
    ASSIGN_OR_RETURN(Plan plan, job_.MakePlan(environment));
    RETURN_IF_ERROR(view_.Check(plan.shape()));
    for (const std::string& warning : plan.warnings) Say(warning);
    RunRecord record = MakeRecord(plan, environment);
    return RunJob({.plan = std::move(plan),
                   .ticket_path = server_.ticket_option(),
                   .state_dir = server_.state_dir_option(),
                   .logs = view_.request,
                   .render = view_.render,
                   .record = std::move(record),
                   .earlier_blocks = earlier_blocks_});
  }

 private:
  void RecordUsesOf(Option& option) {
    RunRecipe::OptionUse use;
    use.set_name(option.Names().back());
    use.set_is_flag(option.value_name.empty());
    option.set = [this, use, set = option.set](const std::string& value) {
      (*recipe_.add_options() = use).set_value(value);
      return set(value);
    };
  }

  RunRecord MakeRecord(const Plan& plan, const LauncherEnv& environment) {
    recipe_.set_directory(environment.cwd);
    recipe_.mutable_command()->Assign(job_.command()->begin(), job_.command()->end());
    if (plan.job_file_text) recipe_.set_job_file_text(*plan.job_file_text);
    RunRecord record = {.summary = SummarizeRun(recipe_, plan, environment), .recipe = recipe_};
    record.summary.set_rerun_of(rerun_of_);
    record.summary.set_git_commit(earlier_run_.git_commit());
    record.summary.set_git_dirty(earlier_run_.git_dirty());
    return record;
  }

  JobOptions job_;
  Locator server_;
  ViewOptions view_;
  RunRecipe recipe_;
  // This is empty unless `muster rerun` made the command.
  std::string rerun_of_;
  // These are also empty unless that run's snapshot is used again.
  RunSummary earlier_run_;
  std::string earlier_blocks_;
};

const CommandEntry kRun = {"run", "Launch a job here or on other hosts", Make<RunCommand>};

}  // namespace

std::unique_ptr<Command> MakeRunAfter(const RunRecords::Found& earlier) {
  auto run = std::make_unique<RunCommand>();
  run->TakeOver(earlier);
  return run;
}

}  // namespace muster
