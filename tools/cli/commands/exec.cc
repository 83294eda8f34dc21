#include <utility>

#include "base/console.h"
#include "base/status.h"
#include "base/units.h"
#include "deploy/launch/exec/exec_on_hosts.h"
#include "deploy/plan/job_options.h"
#include "tools/cli/command.h"
#include "tools/cli/commands/view_options.h"

namespace muster {
namespace {

class ExecCommand : public Command {
 public:
  Syntax Describe() override {
    Syntax syntax = {
        .usage = "[OPTIONS] [--] COMMAND...",
        .description =
            "Runs a command once on each host, with the host's name before each line, and ends "
            "with a summary of the exit codes. A host that fails or is down does not stop the "
            "others. A command in one quoted word runs in a shell. It starts no job and stores "
            "nothing. It exits with the highest of the hosts' exit codes, and a host that it could "
            "not reach counts as 125.",
        .options = job_.HostOptions({"cwd", "env", "init"}),
        .trailing = job_.command(),
        .examples = {{"Do the hosts have the same kernel?",
                      "muster exec -H 'gpu[01-16]' --fold -- uname -r"},
                     {"A pipeline, on a job file's hosts",
                      "muster exec -f job.yaml -- 'df -h /tmp | tail -n 1'"}}};
    syntax.options.push_back({"--timeout", "TIME",
                              "Stop the command after this long (default: off)",
                              Store(timeout_s_, ParseTimeoutOrOff)});
    syntax.options.push_back({"--login-timeout", "TIME",
                              "How long each login may take (default: 30s)",
                              Store(login_timeout_s_, ParseTimeout)});
    for (Option& option : view_.DescribeFormat()) syntax.options.push_back(std::move(option));
    return syntax;
  }

  absl::StatusOr<int> Run() override {
    if (job_.command()->empty()) {
      return InvalidArgument(
          "no command to run; put it after the options, as in -H n1,n2 -- uptime");
    }
    RETURN_IF_ERROR(view_.Check());
    ASSIGN_OR_RETURN(HostsPlan hosts, job_.MakeHostsPlan());
    for (const std::string& warning : hosts.plan.warnings) Say(warning);
    ExecSettings settings = {.plan = std::move(hosts.plan),
                             .login_timeout = absl::Seconds(login_timeout_s_),
                             .render = view_.render};
    settings.request.set_cwd_is_default(hosts.cwd_is_default);
    settings.request.set_timeout_s(timeout_s_);
    return ExecOnHosts(std::move(settings));
  }

 private:
  JobOptions job_;
  ViewOptions view_;
  double timeout_s_ = 0;
  double login_timeout_s_ = 30;
};

const CommandEntry kExec = {"exec", "Run a command once on each host", Make<ExecCommand>};

}  // namespace
}  // namespace muster
