#include <unistd.h>

#include <algorithm>

#include "base/status.h"
#include "deploy/launch/hosts/surveys.h"
#include "deploy/plan/job_options.h"
#include "proto/json.h"
#include "tools/cli/command.h"

namespace muster {
namespace {

class HostsListCommand : public Command {
 public:
  Syntax Describe() override {
    Syntax syntax = {
        .usage = "[OPTIONS]",
        .description =
            "Logs in to each host as 'muster run' would, and shows each GPU, its memory, and the "
            "user, job and processes that have it. It reserves no GPU. It exits with 1 if a "
            "host could not be reached, or its GPUs could not be listed.",
        .options = job_.HostOptions({}),
        .examples = {{"Who has which GPU?", "muster hosts -H 'gpu[01-04]'"},
                     {"For scripts", "muster hosts -f job.yaml --json"}}};
    syntax.options.push_back({"--login-timeout", "TIME",
                              "How long each login may take (default: 30s)",
                              Store(login_timeout_s_, ParseTimeout)});
    syntax.options.push_back({"--json", "", "Print the same as JSON", Store(json_)});
    return syntax;
  }

  absl::StatusOr<int> Run() override {
    ASSIGN_OR_RETURN(const HostsPlan hosts, job_.MakeHostsPlan());
    ASSIGN_OR_RETURN(const HostSurveys surveys,
                     CollectHostSurveys(hosts.plan, absl::Seconds(login_timeout_s_)));
    ASSIGN_OR_RETURN(const std::string text,
                     json_ ? MessageJson(surveys, /*indented=*/true)
                           : FormatHostSurveys(surveys, Style::Of(STDOUT_FILENO)));
    RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, text));
    const auto failed = [](const HostSurvey& host) { return !host.error().empty(); };
    return std::ranges::any_of(surveys.hosts(), failed) ? 1 : 0;
  }

 private:
  JobOptions job_;
  double login_timeout_s_ = 30;
  bool json_ = false;
};

const CommandEntry kHosts = {"hosts", "Show the hosts' GPUs, and who has them",
                             Make<HostsListCommand>};

}  // namespace
}  // namespace muster
