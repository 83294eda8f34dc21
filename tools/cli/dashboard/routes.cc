#include "tools/cli/dashboard/routes.h"

#include "absl/strings/numbers.h"
#include "base/diagnostics.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/json.h"
#include "tools/cli/commands/job_command.h"
#include "tools/cli/dashboard/access.h"
#include "tools/cli/dashboard/job_list.h"
#include "tools/cli/dashboard/job_view.h"
#include "tools/cli/dashboard/log_lines.h"
#include "tools/cli/dashboard/page.h"
#include "tools/cli/dashboard/stacks_view.h"
#include "tools/cli/dashboard/task_view.h"

namespace muster {
namespace {

constexpr int kUsualListedJobs = 100;

absl::StatusOr<HttpResponse> JsonResponse(const google::protobuf::Message& message) {
  ASSIGN_OR_RETURN(std::string json, MessageJson(message, /*indented=*/false));
  return HttpResponse{.content_type = "application/json", .body = std::move(json)};
}

int HttpStatusOf(const absl::Status& error) {
  if (absl::IsInvalidArgument(error) || absl::IsOutOfRange(error)) return 400;
  if (absl::IsNotFound(error)) return 404;
  return absl::IsUnavailable(error) ? 503 : 502;
}

}  // namespace

absl::Status DashboardRoutes::Start() {
  RETURN_IF_ERROR(jobs_.List().status());
  Scrape();
  return absl::OkStatus();
}

HttpResponse DashboardRoutes::Handle(const HttpRequest& request) {
  absl::StatusOr<HttpResponse> response = Route(request);
  if (response.ok()) return *std::move(response);
  VLOG(1) << "cannot answer " << Quoted(request.path) << ": " << response.status();
  return {.status = HttpStatusOf(response.status()),
          .body = Printable(response.status().message())};
}

absl::StatusOr<HttpResponse> DashboardRoutes::Route(const HttpRequest& request) {
  const std::string& path = request.path;
  if (path == "/") {
    return HttpResponse{.content_type = "text/html; charset=utf-8", .body = PageHtml()};
  }
  if (path == kMetricsPath) {
    return HttpResponse{.content_type = "text/plain; version=0.0.4; charset=utf-8",
                        .body = Scrape()};
  }
  if (path == "/api/jobs") return Jobs(request);
  if (path != "/api/job" && path != "/api/task" && path != "/api/stacks" && path != "/api/logs") {
    return absl::NotFoundError("the dashboard has no such page");
  }
  ASSIGN_OR_RETURN(const std::string job, ParseJob(request.Parameter("job")));
  if (path == "/api/logs") return Logs(job, request);

  ASSIGN_OR_RETURN(const std::shared_ptr<const v1::JobStatus> status, jobs_.Status(job));
  if (path == "/api/job") return JsonResponse(MakeJobView(*status, locator_));
  const std::string task = request.Parameter("task");
  if (path == "/api/task") {
    ASSIGN_OR_RETURN(const int place, FindTaskPlace(*status, task));
    return JsonResponse(MakeTaskView(*status, place, FindAnomalies(*status)[place]));
  }
  ASSIGN_OR_RETURN(const JobStacks stacks, JobStacks::Read(locator_, *status, task));
  return JsonResponse(stacks.View(task));
}

absl::StatusOr<HttpResponse> DashboardRoutes::Jobs(const HttpRequest& request) {
  int limit = kUsualListedJobs;
  const std::string given = request.Parameter("limit");
  if (!given.empty() && (!absl::SimpleAtoi(given, &limit) || limit < 0)) {
    return InvalidArgument("limit: ", Quoted(given), " is not a number of jobs");
  }
  ASSIGN_OR_RETURN(const auto jobs, jobs_.List());
  return JsonResponse(MakeJobList(*jobs, request.Parameter("search"), limit, locator_));
}

absl::StatusOr<HttpResponse> DashboardRoutes::Logs(const std::string& job,
                                                   const HttpRequest& request) const {
  ASSIGN_OR_RETURN(const ViewOptions view, ParseLogParameters(request.query));
  const auto stream = [this, job, view](const HttpResponse::Writer& write) {
    const auto send = [&](const dashboard::LogBatch& batch) {
      const absl::StatusOr<std::string> json = MessageJson(batch, /*indented=*/false);
      LOG_IF_ERROR(json.status());
      return json.ok() && write(*json);
    };
    const absl::Status status = ReadLogLines(locator_, job, view, send);
    dashboard::LogBatch last;
    last.set_end(status.ok());
    last.set_error(Printable(status.message()));
    last.set_retry(absl::IsUnavailable(status));
    send(last);  // This fails only if nobody is left to tell.
  };
  return HttpResponse{.content_type = "application/x-ndjson", .stream = stream};
}

std::string DashboardRoutes::Scrape() {
  const MutexLock lock(scrape_mutex_);
  const auto jobs = jobs_.List();
  // The metric muster_up tells the scraper of this error.
  LOG_IF_ERROR(jobs.status());
  if (!jobs.ok()) return metrics_.FormatUnreachable();
  std::vector<v1::ServerStats> servers;
  for (const Client& server : locator_.Servers()) {
    // A server of 0.1 has no such call, a ticket for one job may not make it, and a launcher's
    // server may have just ended.
    absl::StatusOr<v1::ServerStats> stats = server.ServerStats();
    VLOG_IF(1, !stats.ok()) << "a server gives no figures: " << stats.status();
    if (stats.ok()) servers.push_back(*std::move(stats));
  }
  return metrics_.Format(**jobs, servers);
}

}  // namespace muster
