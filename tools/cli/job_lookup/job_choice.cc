#include "tools/cli/job_lookup/job_choice.h"

#include "base/console.h"
#include "base/status.h"
#include "base/text.h"

namespace muster {

absl::StatusOr<std::string> ChooseLiveJob(const std::vector<v1::JobStatus>& live,
                                          const std::string& name, JobUse use) {
  if (live.empty()) return "";
  if (live.size() == 1) return live.front().id();
  std::vector<std::string> titles;
  titles.reserve(live.size());
  for (auto job = live.rbegin(); job != live.rend(); ++job) {
    titles.push_back(name.empty() ? absl::StrCat(job->name(), " (", job->id(), ")") : job->id());
  }
  const std::string several = absl::StrCat(live.size(), " jobs", name.empty() ? "" : " named ",
                                           name, " are live: ", ListSome(titles, 8));
  if (use == JobUse::kChange) return InvalidArgument(several, "; give the id of the one you mean");
  Say(absl::StrCat(several, "; this is the first of them, which is the latest"));
  return live.back().id();
}

}  // namespace muster
