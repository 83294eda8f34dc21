#pragma once

#include "tools/cli/dashboard/http_server.h"
#include "tools/cli/dashboard/job_cache.h"
#include "tools/cli/dashboard/metrics.h"

namespace muster {

// Answers the requests that api.proto lists. It makes only calls that a read-only ticket allows.
// Thread-safe. The locator must outlive it.
class DashboardRoutes {
 public:
  explicit DashboardRoutes(const Locator& locator) : locator_(locator) {}

  // Lists the jobs once, and starts the metrics' counters from there.
  absl::Status Start();
  // It may block for as long as a server takes to answer.
  HttpResponse Handle(const HttpRequest& request);

 private:
  absl::StatusOr<HttpResponse> Route(const HttpRequest& request);
  absl::StatusOr<HttpResponse> Jobs(const HttpRequest& request);
  absl::StatusOr<HttpResponse> Logs(const std::string& job, const HttpRequest& request) const;
  std::string Scrape();

  const Locator& locator_;
  JobCache jobs_{locator_};
  // Scrapes take turns, so that the counters see the jobs in the order in which they were listed.
  Mutex scrape_mutex_;
  Metrics metrics_ ABSL_GUARDED_BY(scrape_mutex_);
};

}  // namespace muster
