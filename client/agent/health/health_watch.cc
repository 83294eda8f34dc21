#include "client/agent/health/health_watch.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/diagnostics.h"
#include "base/text.h"
#include "base/units.h"

namespace muster {
namespace {

constexpr absl::Duration kUsualHealthTimeout = absl::Minutes(1);
constexpr absl::Duration kLongestFileCheck = absl::Seconds(10);
// This covers ListGpus()'s own time-out, and the tries below.
constexpr absl::Duration kLongestGpuCheck = absl::Seconds(90);
// The driver may still list the last attempt's processes, or their memory, for a moment.
constexpr int kLooksAtTakenGpus = 8;
constexpr absl::Duration kTakenGpuInterval = absl::Milliseconds(250);
constexpr size_t kMostTakenGpusNamed = 4;

absl::Duration HealthTimeout(const AgentPlan& plan) {
  return plan.health_timeout_s() > 0 ? absl::Seconds(plan.health_timeout_s()) : kUsualHealthTimeout;
}

std::string WorkingDirectoryOf(const Program& program) {
  if (!program.cwd().empty()) return program.cwd();
  std::error_code error;
  const std::string own = std::filesystem::current_path(error);
  return error ? "." : own;
}

Variables VariablesOf(const Program& program, const HostFacts& host) {
  Variables variables = host.inherited;
  for (const Variable& variable : program.env()) variables[variable.name()] = variable.value();
  return variables;
}

// The command runs where the first role's tasks do, with their variables but without their init.
CheckCommand::Options CheckCommandOptions(const AgentPlan& plan, const HostFacts& host) {
  const Program& program = plan.programs().empty() ? Program::default_instance() : plan.programs(0);
  CheckCommand::Options options = {.command = plan.health_check(),
                                   .cwd = WorkingDirectoryOf(program),
                                   .timeout = HealthTimeout(plan)};
  const Variables variables = VariablesOf(program, host);
  options.env.reserve(variables.size());
  for (const auto& [name, value] : variables) options.env.push_back(absl::StrCat(name, "=", value));
  return options;
}

}  // namespace

absl::Duration LongestHealthCheck(const AgentPlan& plan) {
  return kLongestFileCheck + kLongestGpuCheck +
         (plan.health_check().empty() ? absl::ZeroDuration() : HealthTimeout(plan));
}

HealthWatch::HealthWatch(EventLoop& loop, const AgentPlan& plan, HostResources& host,
                         DeviceWatch& devices, std::function<void(v1::Health)> on_answer)
    : loop_(loop),
      host_(host),
      devices_(devices),
      on_answer_(std::move(on_answer)),
      file_timeout_(std::min(kLongestFileCheck, HealthTimeout(plan))) {
  if (!plan.health_check().empty()) command_.emplace(loop, CheckCommandOptions(plan, host.facts));
  // A keeper makes the temporary directory again if a cleaner has removed it.
  std::map<std::string, bool> may_vanish;
  for (const Program& program : plan.programs()) {
    const std::string temporary = VariablesOf(program, host.facts)["TMPDIR"];
    may_vanish.try_emplace(temporary.starts_with('/') ? temporary : "/tmp", true);
    may_vanish[WorkingDirectoryOf(program)] = false;
  }
  for (const auto& [path, may] : may_vanish) {
    directories_.emplace_back(path, may);
    file_names_.push_back(Printable(path));
  }
  file_names_.emplace_back("the InfiniBand driver");
  gpu_check_.Run(host.devices.gpus());
}

void HealthWatch::Check(int64_t check) {
  next_ = check;
  if (current_ == 0) Begin();
}

void HealthWatch::Stop() {
  stopped_ = true;
  awaits_files_ = false;
  step_timer_ = {};
  if (command_) command_->Kill();
}

void HealthWatch::Begin() {
  if (next_ == 0 || stopped_) return;
  current_ = next_;
  next_ = 0;
  faults_.clear();
  CheckFiles();
}

void HealthWatch::CheckFiles() {
  if (file_thread_busy_) {
    OnFilesHang();
    return;
  }
  file_thread_busy_ = awaits_files_ = true;
  step_timer_ = loop_.After(file_timeout_, [this] { OnFilesHang(); });
  file_thread_.Post([this] {
    loop_.Post([this, faults = FindFileFaults()] {
      file_thread_busy_ = false;
      if (!awaits_files_) return;
      awaits_files_ = false;
      step_timer_ = {};
      faults_ = faults;
      CheckGpus(kLooksAtTakenGpus);
    });
  });
}

std::vector<std::string> HealthWatch::FindFileFaults() {
  std::vector<std::string> faults(file_names_.size());
  for (size_t i = 0; i < faults.size(); ++i) {
    file_in_check_ = i;
    faults[i] = i < directories_.size() ? directories_[i].Run() : infiniband_.Run();
  }
  return faults;
}

// The user's command would hang as well, so it counts as failed.
void HealthWatch::OnFilesHang() {
  awaits_files_ = false;
  faults_.push_back(absl::StrCat(file_names_[file_in_check_], " has not answered in ",
                                 HumanDuration(file_timeout_)));
  Answer(/*unfit=*/command_.has_value());
}

void HealthWatch::CheckGpus(int tries_left) {
  // The first check has nothing to compare with, so it does not wait. The agent has listed the GPUs
  // already if the job asks for any.
  if (first_check_ && host_.devices.count() == 0) {
    devices_.SurveyAhead([this](const DeviceWatch::GpuSurvey& survey) { gpu_check_.Run(survey); });
  }
  if (first_check_ || !gpu_check_.has_seen_gpus()) {
    RunCommand();
    return;
  }
  devices_.SurveyAhead(
      [=, this](const DeviceWatch::GpuSurvey& survey) { OnGpusSurveyed(survey, tries_left); });
}

void HealthWatch::OnGpusSurveyed(const DeviceWatch::GpuSurvey& survey, int tries_left) {
  std::string fault = gpu_check_.Run(survey);
  if (host_.takes_all_gpus) {
    host_.devices.Update(survey, /*tasks_may_run=*/false);
    if (tries_left > 1 && fault.empty() && !host_.devices.DescribeInUse().empty()) {
      step_timer_ = loop_.After(kTakenGpuInterval, [=, this] { CheckGpus(tries_left - 1); });
      return;
    }
  }
  faults_.push_back(std::move(fault));
  RunCommand();
}

void HealthWatch::RunCommand() {
  first_check_ = false;
  // Where the server deals the GPUs out, it learns from the inventory which are taken.
  if (host_.takes_all_gpus) {
    faults_.push_back(ListSome(host_.devices.DescribeInUse(), kMostTakenGpusNamed));
  }
  if (!command_) {
    Answer(/*unfit=*/false);
    return;
  }
  command_->Start([this](const std::string& fault) {
    faults_.push_back(fault);
    Answer(/*unfit=*/!fault.empty());
  });
}

void HealthWatch::Answer(bool unfit) {
  std::erase(faults_, "");
  v1::Health health;
  health.set_check(current_);
  health.set_fault(Printable(absl::StrJoin(faults_, ", and ")));
  health.set_unfit(unfit);
  VLOG(1) << "checked the host: " << (faults_.empty() ? "it is well" : health.fault());
  current_ = 0;
  on_answer_(std::move(health));
  Begin();
}

}  // namespace muster
