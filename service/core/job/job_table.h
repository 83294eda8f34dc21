#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "service/core/job/job.h"

namespace muster {

// Owns a server's jobs, and finds the one that a caller means by a name or an id. It never reveals
// a job that the caller's ticket does not cover.
class JobTable {
 public:
  explicit JobTable(CoreContext& context) : context_(context) {}

  // A record with no `sequence` becomes the latest job.
  Job& Add(record::Job record);
  void Remove(Job& job);
  // Lets ResolveJoin() send the agent back to this job, even after the job has ended.
  void NoteAgent(const std::string& agent_id, Job& job) { by_agent_[agent_id] = &job; }

  // Returns null if there is no such job.
  Job* ById(absl::string_view id) const;
  // A name means its latest run. An empty `job` means the ticket's job, or else the latest of all.
  absl::StatusOr<Job*> Resolve(const Call& call, absl::string_view job) const;
  // Returns the job that an agent joins, or null if it starts a new one.
  absl::StatusOr<Job*> ResolveJoin(const Call& call, const v1::RegisterRequest& request) const;
  // Checks that the caller may create a job with that name and id.
  absl::Status CheckCreator(const Call& call, const v1::CreateJobRequest& request) const;
  // Returns the oldest first.
  std::vector<Job*> VisibleTo(const Call& call) const;

  void CheckInvariants() const;

 private:
  CoreContext& context_;
  // By sequence.
  std::map<int64_t, std::unique_ptr<Job>> jobs_;
  absl::flat_hash_map<std::string, Job*> by_id_;
  absl::flat_hash_map<std::string, std::map<int64_t, Job*>> by_name_;
  absl::flat_hash_map<std::string, Job*> by_agent_;
};

}  // namespace muster
