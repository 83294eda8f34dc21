#pragma once

#include <set>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "service/core/job/job_table.h"

namespace muster {

// Remembers which jobs were started or joined with a ticket that expires. Such a job keeps the use
// of that ticket until it has ended, so an expiry costs no training run. This class saves them.
class Grants {
 public:
  explicit Grants(const JobTable& jobs) : jobs_(jobs) {}
  absl::Status Restore(const Job& job, const JobRows& rows);

  // The call has started or joined the job.
  void Note(const Call& call, Job& job);
  // The job is being removed, so another may get its id.
  void Forget(const Job& job);
  // Returns whether any job still has the use of the grant.
  bool InUse(const std::string& grant) const;
  // Fails if the call's ticket has expired, unless the job still has its use.
  absl::Status Check(const Call& call, const Job& job) const;

 private:
  bool KeepsItsTickets(const std::string& job_id) const;

  const JobTable& jobs_;
  // By grant: the ids of the jobs, some of which may have ended or gone since.
  absl::flat_hash_map<std::string, std::set<std::string>> job_ids_;
  size_t prune_at_ = 0;
};

}  // namespace muster
