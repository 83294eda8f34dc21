#include "tools/cli/job_lookup/job_choice.h"

#include <algorithm>

#include "absl/strings/ascii.h"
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
  Say(absl::StrCat(several, "; showing the latest, ", live.back().id()));
  return live.back().id();
}

bool MayBeIdPrefix(const std::string& word) {
  return !word.empty() && std::ranges::all_of(word, [](char c) {
    return absl::ascii_isdigit(c) || absl::ascii_islower(c);
  });
}

absl::StatusOr<std::string> CompleteJobId(const std::vector<v1::JobStatus>& jobs,
                                          const std::string& prefix, JobUse use) {
  std::string id;
  std::vector<std::string> titles;
  for (auto job = jobs.rbegin(); job != jobs.rend(); ++job) {
    if (!job->id().starts_with(prefix)) continue;
    id = job->id();
    titles.push_back(absl::StrCat(id, " (", job->name(), ")"));
  }
  // A sweep's jobs may be named 1, 2 and 3. One that is gone must not cost another job its life.
  constexpr size_t kShortestSafePrefix = 3;
  if (titles.size() == 1 && use != JobUse::kView && prefix.size() < kShortestSafePrefix) {
    return InvalidArgument("no job is named ", prefix, "; if you mean ", titles[0],
                           ", give at least ", kShortestSafePrefix, " characters of its id");
  }
  if (titles.size() <= 1) return id;
  return InvalidArgument("the ids of ", titles.size(), " jobs start with ", prefix, ": ",
                         ListSome(titles, 8), "; give more of the one you mean");
}

}  // namespace muster
