#include "deploy/launch/hosts/surveys.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/console.h"
#include "base/status.h"
#include "base/text.h"
#include "client/report/table.h"
#include "deploy/launch/session/host_sessions.h"
#include "proto/limits.h"

namespace muster {
namespace {

// This leaves time for the copy of the binary, and for a slow nvidia-smi.
constexpr absl::Duration kSurveyTimeout = absl::Minutes(3);
constexpr size_t kMostProcessesListed = 3;

std::string MemoryCell(const GpuSurvey& gpu) {
  if (gpu.memory_total() == 0) return "";
  const auto gibibytes = [](int64_t bytes) { return static_cast<double>(bytes) / (1024 * kMiB); };
  return absl::StrFormat("%.1f/%.1f GiB", gibibytes(gpu.memory_used()),
                         gibibytes(gpu.memory_total()));
}

Cell GpuStateCell(const GpuSurvey& gpu) {
  if (gpu.state() == "free") return {gpu.state(), Tone::kGood};
  return {gpu.state(), gpu.state() == "unusable" ? Tone::kBad : Tone::kPlain};
}

std::string JobOfGpuUser(const GpuUser& user) {
  if (user.job_name().empty() || user.job_name() == user.job()) return user.job();
  return absl::StrCat(user.job_name(), " (", user.job(), ")");
}

// Lists what `describe` makes of the GPU's holder and of its processes, each text once.
template <typename Describe>
std::string ListGpuUsers(const GpuSurvey& gpu, Describe describe) {
  std::vector<std::string> texts;
  const auto add = [&](const GpuUser& user) {
    std::string text = describe(user);
    if (!text.empty() && std::ranges::count(texts, text) == 0) texts.push_back(std::move(text));
  };
  add(gpu.holder());
  for (const GpuUser& process : gpu.processes()) add(process);
  return absl::StrJoin(texts, ", ");
}

std::string ProcessesCell(const GpuSurvey& gpu) {
  if (gpu.state() == "unusable" || (gpu.state() == "busy" && gpu.processes().empty())) {
    return gpu.reason();
  }
  std::vector<std::string> processes;
  processes.reserve(gpu.processes_size());
  for (const GpuUser& process : gpu.processes()) {
    const std::string program = process.program().substr(process.program().rfind('/') + 1);
    processes.push_back(absl::StrCat(process.pid(), program.empty() ? "" : " ", program));
  }
  return ListSome(processes, kMostProcessesListed);
}

}  // namespace

absl::StatusOr<HostSurveys> CollectHostSurveys(const Plan& plan, absl::Duration login_timeout) {
  HostSurveys surveys;
  for (const PlannedHost& host : plan.hosts) surveys.add_hosts()->set_name(host.name);
  EventLoop loop;
  std::unique_ptr<HostSessions> sessions;
  const auto on_message = [&](int host, const AgentMessage& message) {
    if (!message.has_survey()) return;
    *surveys.mutable_hosts(host) = message.survey();
    sessions->session(host).HangUp();
  };
  const auto on_end = [&](int host, const Session::End& end) {
    surveys.mutable_hosts(host)->set_error(Printable(end.error));
  };
  const auto on_hello = [](int, LaunchRequest& request) { request.set_survey_only(true); };
  ASSIGN_OR_RETURN(sessions, HostSessions::Open(loop, plan, {on_hello, on_message, on_end, Say}));
  sessions->AwaitLogins(login_timeout);
  sessions->AwaitAll([](int) { return false; }, kSurveyTimeout);
  sessions->Close();
  return surveys;
}

std::string FormatHostSurveys(const HostSurveys& surveys, const Style& style) {
  Table table({"HOST", "GPU", "MODEL", "MEMORY", "STATE", "USER", "JOB", "PROCESSES"});
  table.FitTerminal({"MODEL"});
  int gpus = 0;
  int free = 0;
  std::string errors;
  for (const HostSurvey& host : surveys.hosts()) {
    for (const GpuSurvey& gpu : host.gpus()) {
      ++gpus;
      free += gpu.state() == "free" ? 1 : 0;
      table.Add({host.name(), gpu.id(), gpu.model(), MemoryCell(gpu), GpuStateCell(gpu),
                 ListGpuUsers(gpu, [](const GpuUser& user) { return user.user(); }),
                 ListGpuUsers(gpu, JobOfGpuUser), ProcessesCell(gpu)});
    }
    if (!host.gpus().empty()) continue;
    const bool failed = !host.error().empty();
    table.Add(
        {host.name(), "", "", "", failed ? Cell("unknown", Tone::kBad) : "no GPU", "", "", ""});
    if (failed) absl::StrAppend(&errors, host.name(), ": ", OneLine(host.error()), "\n");
  }
  const std::string count =
      gpus == 0 ? "" : absl::StrCat(free, " of ", Plural(gpus, "GPU"), " free\n");
  return absl::StrCat(table.Format(style), count, errors);
}

}  // namespace muster
