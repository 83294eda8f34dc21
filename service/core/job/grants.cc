#include "service/core/job/grants.h"

#include <algorithm>

#include "base/units.h"

namespace muster {
namespace {

// After a job's end, its launcher and agents still fetch the verdict and the last output.
constexpr absl::Duration kTicketUseAfterEnd = absl::Minutes(1);

}  // namespace

absl::Status Grants::Restore(const Job& job, const JobRows& rows) {
  return ReadNamedRows<record::Grant>(rows, kGrantRows, [&](const std::string& grant, auto) {
    if (KeepsItsTickets(job.record().id())) job_ids_[grant].insert(job.record().id());
  });
}

bool Grants::KeepsItsTickets(const std::string& job_id) const {
  Job* job = jobs_.ById(job_id);
  if (job == nullptr) return false;
  return !job->ended() ||
         job->context().now() < FromSeconds(job->final_status().ended_at()) + kTicketUseAfterEnd;
}

void Grants::Note(const Call& call, Job& job) {
  if (call.grant.empty() || job.ended()) return;
  if (job_ids_.size() >= prune_at_) {
    absl::erase_if(job_ids_, [this](const auto& entry) { return !InUse(entry.first); });
    prune_at_ = 2 * job_ids_.size() + 16;
  }
  std::set<std::string>& ids = job_ids_[call.grant];
  if (!ids.insert(job.record().id()).second) return;
  std::erase_if(ids, [this](const std::string& id) { return !KeepsItsTickets(id); });
  job.context().Save(NamedRow(kGrantRows, call.grant), record::Grant());
}

void Grants::Forget(const Job& job) {
  for (auto& [grant, ids] : job_ids_) ids.erase(job.record().id());
}

bool Grants::InUse(const std::string& grant) const {
  const auto ids = job_ids_.find(grant);
  return ids != job_ids_.end() &&
         std::ranges::any_of(ids->second, [this](const auto& id) { return KeepsItsTickets(id); });
}

absl::Status Grants::Check(const Call& call, const Job& job) const {
  if (call.expired.ok()) return absl::OkStatus();
  const std::string& id = job.record().id();
  const auto ids = job_ids_.find(call.grant);
  const bool kept = ids != job_ids_.end() && ids->second.contains(id) && KeepsItsTickets(id);
  return kept ? absl::OkStatus() : call.expired;
}

}  // namespace muster
