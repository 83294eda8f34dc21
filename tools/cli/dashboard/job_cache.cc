#include "tools/cli/dashboard/job_cache.h"

#include <algorithm>

#include "base/clock.h"
#include "base/status.h"

namespace muster {
namespace {

constexpr int kReusesPerFetchTime = 10;
constexpr absl::Duration kShortestReuse = absl::Milliseconds(250);
// A fetch that takes very long has waited for a server that was away, and has not made it work.
constexpr absl::Duration kLongestReuse = absl::Seconds(10);
constexpr size_t kMostCachedJobs = 8;

}  // namespace

absl::StatusOr<v1::JobStatus> FetchWholeStatus(const Locator& locator, const std::string& job) {
  ASSIGN_OR_RETURN(LocatedJob found, locator.Find(job));
  return locator.CallOrReadEnded(found, [](const Client& client) { return client.GetJob(); });
}

template <typename T>
JobCache::Shared<T> JobCache::Entry<T>::Get(absl::FunctionRef<absl::StatusOr<T>()> fetch) {
  const MutexLock lock(mutex_);
  const absl::Time began = MonotonicNow();
  if (began < stale_at_) return answer_;
  absl::StatusOr<T> fetched = fetch();
  const absl::Time now = MonotonicNow();
  if (fetched.ok()) {
    answer_ = std::make_shared<const T>(*std::move(fetched));
    stale_at_ =
        now + std::clamp(kReusesPerFetchTime * (now - began), kShortestReuse, kLongestReuse);
  } else {
    answer_ = fetched.status();
    stale_at_ = now + kShortestReuse;
  }
  return answer_;
}

JobCache::Shared<std::vector<v1::JobStatus>> JobCache::List() {
  return list_.Get([&] { return locator_.List(); });
}

JobCache::Shared<v1::JobStatus> JobCache::Status(const std::string& job) {
  return EntryOf(job)->Get([&] { return FetchWholeStatus(locator_, job); });
}

JobCache::StatusEntry JobCache::EntryOf(const std::string& job) {
  const MutexLock lock(mutex_);
  const auto known = std::ranges::find(statuses_, job, [](const auto& one) { return one.first; });
  if (known != statuses_.end()) {
    std::rotate(known, known + 1, statuses_.end());
  } else {
    if (statuses_.size() == kMostCachedJobs) statuses_.erase(statuses_.begin());
    statuses_.emplace_back(job, std::make_shared<Entry<v1::JobStatus>>());
  }
  return statuses_.back().second;
}

}  // namespace muster
