#include <utility>

#include "base/console.h"
#include "base/status.h"
#include "deploy/plan/job_options.h"
#include "tools/cli/command.h"
#include "tools/cli/commands/view_options.h"
#include "tools/cli/job_lookup/locator.h"
#include "tools/run/run_job.h"

namespace muster {
namespace {

class RunCommand : public Command {
 public:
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
    return syntax;
  }

  absl::StatusOr<int> Run() override {
    ASSIGN_OR_RETURN(Plan plan, job_.MakePlan());
    RETURN_IF_ERROR(view_.Check(plan.shape()));
    for (const std::string& warning : plan.warnings) Say(warning);
    return RunJob({.plan = std::move(plan),
                   .ticket_path = server_.ticket_option(),
                   .state_dir = server_.state_dir_option(),
                   .logs = view_.request,
                   .render = view_.render});
  }

 private:
  JobOptions job_;
  Locator server_;
  ViewOptions view_;
};

const CommandEntry kRun = {"run", "Launch a job here or on other hosts", Make<RunCommand>};

}  // namespace
}  // namespace muster
