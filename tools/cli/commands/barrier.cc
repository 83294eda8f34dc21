#include <optional>
#include <string>

#include "tools/cli/commands/job_command.h"

namespace muster {
namespace {

class BarrierCommand : public JobCommand {
 public:
  Syntax Describe() override {
    return {
        .usage = "[OPTIONS] NAME",
        .description =
            "Blocks until every worker has reached the barrier. The name can be used "
            "again at once. The command fails at once if a task that it waits for has exited.",
        .options = {{"NAME", "", "Any text", Store(name_), false, true},
                    {"--among", "SELECTOR",
                     "The tasks that meet, such as ps,worker:0-3 (default: all workers)",
                     Store(participants_, ParseSelector)},
                    {"--as", "ROLE:INDEX",
                     "The task that calls (default: the one that this runs in)",
                     Store(task_, ParseTask)},
                    TimeoutOption(),
                    JobOption(),
                    locator_.TicketOption(),
                    locator_.StateDirOption()},
        .examples = {{"Train once every task has its data",
                      "./download.sh && muster barrier downloaded && python train.py"},
                     {"Wait for the servers too, but not for ever",
                      "muster barrier --among ps,worker --timeout 2m listening"}},
    };
  }

  absl::StatusOr<int> Run() override {
    ASSIGN_OR_RETURN(const Client job, locator_.FindLive(job_));
    Caller caller = job.caller();
    if (caller.attempt.has_value()) {
      ASSIGN_OR_RETURN(const Caller own, Caller::FromEnvironment());
      caller.task = own.task;
    }
    if (task_) caller.task = task_;
    if (!caller.task) {
      return InvalidArgument(
          "only tasks meet at a barrier; run this in one, or add --as ROLE:INDEX");
    }
    RETURN_IF_ERROR(Client(job.connection(), caller).Barrier(name_, timeout_, participants_));
    return 0;
  }

 private:
  std::string name_;
  TaskRanges participants_;
  std::optional<v1::TaskId> task_;
};

const CommandEntry kBarrier = {"barrier", "Block until the job's other tasks get here",
                               Make<BarrierCommand>};

}  // namespace
}  // namespace muster
