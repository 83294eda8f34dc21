#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "tools/cli/job_lookup/locator.h"

namespace muster {

// Returns the job's status with its tasks and hosts, from its server or else from its files.
absl::StatusOr<v1::JobStatus> FetchWholeStatus(const Locator& locator, const std::string& job);

// Shares what the servers say among all open pages and scrapers. An answer is used again for ten
// times as long as it took to get, so each job's status takes at most a tenth of its server's time,
// however large the job is and however many ask. Thread-safe. The locator must outlive it.
class JobCache {
 public:
  template <typename T>
  using Shared = absl::StatusOr<std::shared_ptr<const T>>;

  explicit JobCache(const Locator& locator) : locator_(locator) {}

  // These are Locator::List() and FetchWholeStatus(), and may block as those do.
  Shared<std::vector<v1::JobStatus>> List();
  Shared<v1::JobStatus> Status(const std::string& job);

 private:
  // One answer. While one thread fetches it, the others wait for that.
  template <typename T>
  class Entry {
   public:
    Shared<T> Get(absl::FunctionRef<absl::StatusOr<T>()> fetch);

   private:
    Mutex mutex_;
    Shared<T> answer_ ABSL_GUARDED_BY(mutex_);
    absl::Time stale_at_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  };
  using StatusEntry = std::shared_ptr<Entry<v1::JobStatus>>;

  StatusEntry EntryOf(const std::string& job);

  const Locator& locator_;
  Entry<std::vector<v1::JobStatus>> list_;
  Mutex mutex_;
  // These are the few jobs that were asked for last, with the latest at the end.
  std::vector<std::pair<std::string, StatusEntry>> statuses_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace muster
