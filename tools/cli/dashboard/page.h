// The page's one HTML document, which holds its script and its styles.
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace muster {

// The build makes these from the sources in page/.
extern const char kPageScript[];
extern const char kPageStyles[];

// Returns a content security policy that allows that script and those styles, and nothing else but,
// with `may_fetch`, requests to the server that the page came from.
std::string PagePolicy(bool may_fetch);

// Returns the dashboard's page. Given a dashboard.Report as JSON, it returns the report instead.
std::string PageHtml(absl::string_view report_json = "");

}  // namespace muster
