// muster join: one agent, started by any scheduler or by hand.
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_join.h"
#include "base/console.h"
#include "base/file.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/text.h"
#include "client/agent/agent.h"
#include "client/keeper/leftovers.h"
#include "client/report/verdict.h"
#include "deploy/plan/job_options.h"
#include "deploy/plan/mpirun_binding.h"
#include "proto/limits.h"
#include "proto/shape.h"
#include "proto/tasks.h"
#include "tools/cli/command.h"
#include "tools/cli/job_lookup/await_ticket.h"
#include "tools/cli/job_lookup/locator.h"

namespace muster {
namespace {

// Open MPI gives each process a pseudo-terminal, wherever its own output goes.
// So the agent prints plainly, and only the tasks keep the user's TERM.
void DistrustOpenMpiTerminal(AgentPlan& plan) {
  if (getenv("OMPI_COMM_WORLD_RANK") == nullptr) return;
  if (const char* terminal = getenv("TERM")) {
    Variable& variable = *plan.add_inherited_env();
    variable.set_name("TERM");
    variable.set_value(terminal);
  }
  setenv("TERM", "dumb", 1);
}

// One join cannot know the whole job's placement, so a dry run shows its offer.
std::string DescribeJoin(const AgentPlan& plan) {
  std::vector<v1::TaskId> claims;
  std::map<std::string, int> unclaimed;
  for (const v1::Slot& slot : plan.slots()) {
    if (slot.has_index()) claims.push_back(MakeTaskId(slot.role(), slot.index()));
    if (!slot.has_index()) ++unclaimed[slot.role()];
  }
  std::vector<std::string> offer;
  if (!claims.empty()) offer.push_back(FormatTasks(claims));
  for (const auto& [role, count] : unclaimed) {
    offer.push_back(role.empty() ? Plural(count, "task") + " of any role"
                                 : Plural(count, role + " task"));
  }
  if (plan.slot_per_gpu()) offer.emplace_back("a task for each GPU");
  return absl::StrCat(
      "job: ", plan.job(), "\nrun id: ", plan.run_id().empty() ? "none" : plan.run_id(),
      "\nwhole job: ", plan.has_shape() ? DescribeShape(plan.shape()) : "as its other joins say",
      "\nnode rank: ", plan.has_node_rank() ? absl::StrCat(plan.node_rank()) : "any",
      "\nthis join runs: ", absl::StrJoin(offer, ", "), "\n");
}

class JoinCommand : public Command {
 public:
  Syntax Describe() override {
    std::vector<Option> options = job_.JoinOptions();
    absl::c_move(locator_.Options(), std::back_inserter(options));
    return {
        .usage = "--job NAME [OPTIONS] [--] COMMAND...",
        .description =
            "Runs this host's part of a job on a standing server, and prints its own tasks' output "
            "and the job's verdict. It waits for a ticket or a server that is not there yet. Under "
            "Slurm, mpirun, mpiexec or a Kubernetes Indexed Job it reads its rank from the "
            "scheduler; without a rank it takes any open slot. All joins that give the job's size "
            "must agree.",
        .options = std::move(options),
        .trailing = job_.command(),
        .examples = {
            {"One join for each task", "mpiexec -n 4 muster join --job j -- python train.py"},
            {"One join for each host, with a task for each GPU",
             "srun -N 4 muster join --job j --per-host gpu -- python train.py"},
            {"By hand, on the first of two hosts",
             "muster join --ticket t --job j --nodes 2 --node-rank 0 --per-host 8 -- ./train"},
            {"Certain tasks of a job file",
             "muster join -f job.yaml --task ps:0 --task worker:0-3"},
        }};
  }

  absl::StatusOr<int> Run() override {
    ASSIGN_OR_RETURN(AgentPlan plan, job_.MakeJoinPlan());
    if (plan.policy().dry_run()) return PrintResult(DescribeJoin(plan));
    DistrustOpenMpiTerminal(plan);
    UndoMpirunBinding(plan, LauncherEnv::Own());
    const absl::Duration timeout = absl::Seconds(WithDefaults(plan.policy()).register_timeout_s());
    int stop_signal = 0;
    const absl::StatusOr<Ticket> ticket = AwaitTicket(locator_, timeout, stop_signal);
    if (stop_signal != 0) {
      Say(absl::StrCat("stopped by ", SignalName(stop_signal), " while waiting for a ticket"));
      return kExitSignalBase + stop_signal;
    }
    RETURN_IF_ERROR(ticket.status());
    plan.set_ticket(FormatTicket(*ticket));

    KillLeftovers(plan.job());
    return Join(plan);
  }

 private:
  int Join(const AgentPlan& plan) const {
    JobReference reference = {.job = plan.job(), .options = locator_.ShellWords()};
    bool too_late = false;
    std::string last_wait;
    const AgentOptions options = {.on_registered =
                                      [&](const v1::RegisterResponse& response) {
                                        reference.job = response.job_id();
                                        too_late = response.has_verdict();
                                      },
                                  .on_waiting =
                                      [&](const std::string& text) {
                                        if (text != last_wait) Say(text);
                                        last_wait = text;
                                      },
                                  .on_notice = Say,
                                  .echo_output = true,
                                  .own_stdin = true};
    const absl::StatusOr<v1::Verdict> verdict = RunAgent(plan, options);
    if (too_late) {
      Say(absl::StrCat(
          "run ", Quoted(plan.run_id()), " of job ", plan.job(),
          " had already ended, so nothing was started; a new run needs a new --run-id"));
    }
    if (verdict.ok()) {
      PrintVerdict(*verdict, reference);
    } else {
      Say(verdict.status().message());
    }
    return AgentExitCode(verdict);
  }

  JobOptions job_;
  Locator locator_;
};

const CommandEntry kJoin = {"join", "Run one host's part of a job, under any scheduler",
                            Make<JoinCommand>};

}  // namespace
}  // namespace muster
