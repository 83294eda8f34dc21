#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "service/core/job.h"

namespace muster {

// A server's jobs, and what callers mean when they name one.
class JobTable {
 public:
  explicit JobTable(Context& context) : context_(context) {}

  // A record with no `sequence` becomes the latest job.
  Job& Add(record::Job record);
  void Remove(Job& job);
  void NoteAgent(const std::string& agent_id, Job& job) { by_agent_[agent_id] = &job; }

  Job* ById(absl::string_view id) const;
  absl::StatusOr<Job*> Resolve(const Call& call, absl::string_view job) const;
  // The job that an agent joins. Null: it starts a new one.
  absl::StatusOr<Job*> ResolveJoin(const Call& call, const v1::RegisterRequest& request) const;
  // Whether the caller may create a job with that name and id.
  absl::Status CheckCreator(const Call& call, const v1::CreateJobRequest& request) const;
  // Oldest first.
  std::vector<const Job*> VisibleTo(const Call& call) const;

 private:
  Context& context_;
  // By sequence.
  std::map<int64_t, std::unique_ptr<Job>> jobs_;
  absl::flat_hash_map<std::string, Job*> by_id_;
  absl::flat_hash_map<std::string, std::map<int64_t, Job*>> by_name_;
  absl::flat_hash_map<std::string, Job*> by_agent_;
};

}  // namespace muster
