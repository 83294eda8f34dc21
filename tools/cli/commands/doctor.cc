#include <unistd.h>

#include <vector>

#include "base/file.h"
#include "base/status.h"
#include "base/units.h"
#include "deploy/launch/doctor/collect.h"
#include "deploy/launch/doctor/report.h"
#include "deploy/plan/job_options.h"
#include "tools/cli/command.h"

namespace muster {
namespace {

class DoctorCommand : public Command {
 public:
  Syntax Describe() override {
    Syntax syntax = {
        .usage = "[OPTIONS] [--] [COMMAND...]",
        .description =
            "Logs in to each host as 'muster run' would, and checks the directory, the command and "
            "its script, limits, the clock, GPUs, and whether the hosts reach each other's ports. "
            "It runs no task. It prints a next step for each fault, and then exits with 1.",
        .options = job_.HostOptions({"cwd", "env", "iface", "port-range", "framework"}),
        .trailing = job_.command(),
        .examples = {
            {"Check hosts, and that they have python", "muster doctor -H 'gpu[01-16]' python"},
            {"Check a job file's hosts and commands", "muster doctor -f job.yaml"}}};
    syntax.options.push_back({.names = "--timeout",
                              .value_name = "TIME",
                              .help = "How long the logins may take (default: 30s)",
                              .set = Store(timeout_, ParseDuration)});
    return syntax;
  }

  absl::StatusOr<int> Run() override {
    ASSIGN_OR_RETURN(const Plan plan, job_.MakePlan(LauncherEnv::Own(), /*needs_command=*/false));
    ASSIGN_OR_RETURN(const std::vector<HostResult> hosts, CollectHostResults(plan, timeout_));
    const auto& frameworks = plan.common.frameworks();
    const DoctorReport report =
        MakeDoctorReport(hosts, Style::Of(STDOUT_FILENO), {frameworks.begin(), frameworks.end()});
    RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, report.text));
    return report.has_fault ? 1 : 0;
  }

 private:
  JobOptions job_;
  absl::Duration timeout_ = absl::Seconds(30);
};

const CommandEntry kDoctor = {"doctor", "Check that hosts can run a job", Make<DoctorCommand>};

}  // namespace
}  // namespace muster
