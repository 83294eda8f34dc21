#include <string>

#include "base/signals.h"
#include "tools/cli/commands/job_command.h"

namespace muster {
namespace {

class SignalCommand : public JobCommand {
 public:
  Syntax Describe() override {
    return {
        .usage = "[OPTIONS] JOB SIGNAL",
        .description =
            "Sends a signal once to each running task of a job. The job keeps running unless the "
            "signal ends a task. To end a job, use 'muster stop'.",
        .options = {{"JOB", "", "A job's name or id", Store(job_, ParseJob), false, true},
                    {"SIGNAL", "", "Such as USR1, SIGUSR1 or 10", Store(signal_, ParseSignal),
                     false, true},
                    {"--task", "SELECTOR",
                     "Only these tasks, such as worker or worker:0-3 (default: all)",
                     Store(tasks_, ParseSelector)},
                    locator_.TicketOption(),
                    locator_.StateDirOption()},
        .examples = {{"Ask for a checkpoint", "muster signal resnet USR1"},
                     {"Signal one task", "muster signal --task worker:3 resnet USR2"}},
    };
  }

  absl::StatusOr<int> Run() override {
    ASSIGN_OR_RETURN(const Client job, locator_.FindLive(job_));
    RETURN_IF_ERROR(job.Signal(signal_, tasks_));
    return 0;
  }

 private:
  int signal_ = 0;
  TaskRanges tasks_;
};

const CommandEntry kSignalJob = {"signal", "Send a signal to a job's tasks", Make<SignalCommand>};

}  // namespace
}  // namespace muster
