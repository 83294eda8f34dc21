#include <csignal>
#include <string>

#include "base/status.h"
#include "client/keeper/leftovers.h"
#include "deploy/launch/agent/launched_agent.h"
#include "deploy/launch/session/own_binary.h"
#include "tools/cli/command.h"

namespace muster {
namespace {

class AgentCommand : public Command {
 public:
  Syntax Describe() override {
    return {
        .usage = "[--check | --clear JOB] BUILD",
        .description =
            "What 'muster run' and 'muster doctor' start on each host. It takes its orders on "
            "stdin. To start an agent yourself, use 'muster join'.",
        .options = {{.names = "BUILD",
                     .help = "The launcher's build, which must be this one",
                     .set = Store(build_),
                     .required = true},
                    {.names = "--check", .help = "Only compare the builds", .set = Store(check_)},
                    {.names = "--clear",
                     .value_name = "JOB",
                     .help = "Kill what the job's dead agent and keepers have left on this host",
                     .set = Store(job_to_clear_)}},
        .examples = {{"Tell whether this is that build", "muster agent --check 3f9a-18000000"}}};
  }

  absl::StatusOr<int> Run() override {
    ASSIGN_OR_RETURN(const OwnBinary own, DescribeOwnBinary());
    if (own.build != build_) return InvalidArgument("this is build ", own.build, ", not ", build_);
    if (check_) return 0;
    if (job_to_clear_.empty()) RunRemoteAgent();
    // The login may end first.
    std::signal(SIGHUP, SIG_IGN);
    ClearAfterDeadAgent(job_to_clear_);
    return 0;
  }

 private:
  std::string build_;
  bool check_ = false;
  std::string job_to_clear_;
};

const CommandEntry kAgent = {"agent", "", Make<AgentCommand>};

}  // namespace
}  // namespace muster
