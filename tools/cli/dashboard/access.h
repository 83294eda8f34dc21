// Who may use the dashboard.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "tools/cli/dashboard/http_server.h"

namespace muster {

inline constexpr char kMetricsPath[] = "/metrics";

struct DashboardTokens {
  // This opens everything.
  std::string page;
  // This opens only the metrics. It is empty if there is none.
  std::string metrics;
};

// Returns the token in the file. If there is no such file, it makes a private one with a new token.
absl::StatusOr<std::string> KeptToken(const std::string& path);

// Returns the refusal of a request that has no fitting token, or that is not addressed to loopback.
// A web site whose name was pointed at 127.0.0.1 sends that name, and so gets nothing.
std::optional<HttpResponse> CheckAccess(const DashboardTokens& tokens, const HttpRequest& request);

}  // namespace muster
