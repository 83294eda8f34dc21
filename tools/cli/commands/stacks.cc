#include "client/report/stacks.h"

#include <unistd.h>

#include <string>

#include "base/units.h"
#include "proto/json.h"
#include "tools/cli/commands/job_command.h"

namespace muster {
namespace {

class StacksCommand : public JobCommand {
 public:
  Syntax Describe() override {
    return {
        .usage = "[OPTIONS] [JOB]",
        .description =
            "Shows where each task of a running job is in its program, and which task the others "
            "wait for. Tasks with equal stacks are shown once. It reads Python stacks from "
            "outside, so it needs no change to the program and does not pause it.",
        .options = {JobArgument(),
                    {"--task", "SELECTOR",
                     "Only these tasks, such as worker or worker:0-3 (default: all)",
                     Store(*request_.mutable_tasks(), ParseSelector)},
                    {"--native", "", "Add C and C++ frames, which stops each thread for a moment",
                     Store(native_)},
                    {"--sample", "TIME", "Watch for this long, and show where the time goes",
                     Store(sample_, ParseDuration)},
                    {"--json", "", "Print Stacks of watch.proto as JSON", Store(json_)},
                    locator_.TicketOption(),
                    locator_.StateDirOption()},
        .examples = {{"See why the latest job hangs", "muster stacks"},
                     {"Look into one task's libraries",
                      "muster stacks resnet --task worker:2 --native"},
                     {"Find out why a task is slow", "muster stacks resnet --sample 10s"}},
    };
  }

  absl::StatusOr<int> Run() override {
    ASSIGN_OR_RETURN(const Client job, locator_.FindLive(job_));
    request_.set_native(native_);
    request_.set_sample_s(absl::ToDoubleSeconds(sample_));
    ASSIGN_OR_RETURN(const v1::Stacks stacks, job.Stacks(request_));
    ASSIGN_OR_RETURN(const std::string text, json_
                                                 ? MessageJson(stacks, /*indented=*/true)
                                                 : FormatStacks(stacks, Style::Of(STDOUT_FILENO)));
    if (text.empty()) {
      return absl::FailedPreconditionError("those tasks have exited, so they have no stacks");
    }
    RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, text));
    return 0;
  }

 private:
  v1::GetStacksRequest request_;
  bool native_ = false;
  absl::Duration sample_;
  bool json_ = false;
};

const CommandEntry kStacksOfJob = {"stacks", "Show where a job's tasks are, and who waits for whom",
                                   Make<StacksCommand>};

}  // namespace
}  // namespace muster
