#include "service/core/job/job_table.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/diagnostics.h"
#include "base/text.h"

namespace muster {
namespace {

constexpr size_t kLeastIdDigits = 12;

absl::Status OutOfScope(const Call& call) {
  return absl::PermissionDeniedError(
      absl::StrCat("this ticket is only for job ", Printable(call.only_job)));
}

// Whether the caller's ticket covers a job with this name and id.
absl::Status CheckScope(const Call& call, absl::string_view name, absl::string_view id) {
  const bool covered = call.only_job.empty() || call.only_job == name || call.only_job == id;
  return covered ? absl::OkStatus() : OutOfScope(call);
}

// A ticket does not say whether it is for a name or an id, and an id outlives its job in tickets.
// So one that reads like an id is taken for one.
bool ReadsLikeId(absl::string_view text) {
  return text.size() >= kLeastIdDigits && std::ranges::all_of(text, absl::ascii_isxdigit);
}

absl::Status CheckMayStartJobs(const Call& call) {
  if (!ReadsLikeId(call.only_job)) return absl::OkStatus();
  return absl::NotFoundError(
      absl::StrCat("there is no job ", call.only_job, ", and a ticket for a job's id starts none"));
}

}  // namespace

Job& JobTable::Add(record::Job record) {
  if (record.sequence() == 0) record.set_sequence(jobs_.empty() ? 1 : jobs_.rbegin()->first + 1);
  const int64_t sequence = record.sequence();
  Job& job = *(jobs_[sequence] = std::make_unique<Job>(context_, std::move(record)));
  by_id_[job.record().id()] = &job;
  by_name_[job.record().name()][sequence] = &job;
  return job;
}

void JobTable::Remove(Job& job) {
  job.Remove();
  const record::Job& record = job.record();
  for (const std::string& id : job.AgentIds()) {
    if (const auto known = by_agent_.find(id); known != by_agent_.end() && known->second == &job) {
      by_agent_.erase(known);
    }
  }
  by_id_.erase(record.id());
  const auto runs = by_name_.find(record.name());
  runs->second.erase(record.sequence());
  if (runs->second.empty()) by_name_.erase(runs);
  jobs_.erase(record.sequence());
}

Job* JobTable::ById(absl::string_view id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

absl::StatusOr<Job*> JobTable::Resolve(const Call& call, absl::string_view job) const {
  if (job.empty()) job = call.only_job;
  if (job.empty()) {
    if (jobs_.empty()) return absl::NotFoundError("there is no job yet");
    return jobs_.rbegin()->second.get();
  }
  Job* found = ById(job);
  if (const auto runs = by_name_.find(job); found == nullptr && runs != by_name_.end()) {
    // To a ticket for one run, that run is the name's latest.
    Job* own = ById(call.only_job);
    found = own != nullptr && own->record().name() == job ? own : runs->second.rbegin()->second;
  }
  if (found != nullptr) {
    RETURN_IF_ERROR(CheckScope(call, found->record().name(), found->record().id()));
    return found;
  }
  RETURN_IF_ERROR(CheckScope(call, job, job));
  return absl::NotFoundError(
      absl::StrCat("there is no job ", Quoted(job), "; 'muster jobs' lists them"));
}

absl::StatusOr<Job*> JobTable::ResolveJoin(const Call& call,
                                           const v1::RegisterRequest& request) const {
  const std::string& name = request.job();
  if (name.empty() || ById(name) != nullptr || ById(call.only_job) != nullptr) {
    return Resolve(call, name);
  }
  RETURN_IF_ERROR(CheckScope(call, name, name));
  if (const auto known = by_agent_.find(request.agent_id());
      known != by_agent_.end() && known->second->record().name() == name &&
      known->second->record().run_id() == request.run_id()) {
    return known->second;
  }
  if (const auto runs = by_name_.find(name); runs != by_name_.end()) {
    for (auto run = runs->second.rbegin(); run != runs->second.rend(); ++run) {
      Job* job = run->second;
      const bool same_run = job->record().run_id() == request.run_id();
      // One that brings no roles cannot mean a run of its own.
      const bool fits = same_run || request.shape().roles().empty();
      if (request.run_id().empty() ? !job->ended() && fits : same_run) return job;
    }
  }
  RETURN_IF_ERROR(CheckMayStartJobs(call));
  if (!request.shape().roles().empty()) return nullptr;
  return absl::NotFoundError(
      absl::StrCat("there is no job ", Quoted(name), " to join, and no roles to start it with"));
}

absl::Status JobTable::CheckCreator(const Call& call, const v1::CreateJobRequest& request) const {
  if (call.only_job.empty()) return absl::OkStatus();
  const Job* own = ById(call.only_job);
  if (request.name() != call.only_job || (own != nullptr && own->record().id() != request.id())) {
    return OutOfScope(call);
  }
  if (own == nullptr) RETURN_IF_ERROR(CheckMayStartJobs(call));
  // An id hides a name, so one that reads like a name could catch another job's callers.
  if (ReadsLikeId(request.id()) && !by_name_.contains(request.id())) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat("id: with a ticket for one job, choose ",
                                                  kLeastIdDigits, " or more hex digits at random"));
}

std::vector<Job*> JobTable::VisibleTo(const Call& call) const {
  std::vector<Job*> visible;
  for (const auto& [sequence, job] : jobs_) {
    if (CheckScope(call, job->record().name(), job->record().id()).ok()) {
      visible.push_back(job.get());
    }
  }
  return visible;
}

void JobTable::CheckInvariants() const {
  absl::flat_hash_set<const Job*> all;
  for (const auto& [sequence, job] : jobs_) {
    CHECK_EQ(ById(job->record().id()), job.get());
    CHECK_EQ(by_name_.at(job->record().name()).at(sequence), job.get());
    job->CheckInvariants();
    all.insert(job.get());
  }
  size_t runs = 0;
  for (const auto& [name, by_sequence] : by_name_) runs += by_sequence.size();
  CHECK_EQ(runs, jobs_.size());
  CHECK_EQ(by_id_.size(), jobs_.size());
  for (const auto& [agent, job] : by_agent_) CHECK(all.contains(job)) << "agent " << agent;
}

}  // namespace muster
