#include "client/agent/mpi/pmi_exchange.h"

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "client/agent/mpi/pmi_wire.h"

namespace muster {
namespace {

void AddParticipant(const v1::TaskId& task, TaskRanges& participants) {
  v1::TaskRange& range = *participants.Add();
  range.set_role(task.role());
  range.set_first(task.index());
  range.set_last(task.index());
}

}  // namespace

absl::StatusOr<std::optional<std::string>> PmiExchange::FindMapping() {
  const absl::StatusOr<v1::JobStatus> job = client_.GetJob();
  if (!job.ok()) {
    agents_ = job.status();
    return job.status();
  }
  std::map<int, const v1::TaskStatus*> by_rank;
  for (const v1::TaskStatus& task : job->tasks()) {
    if (task.has_rank()) by_rank[task.rank()] = &task;
  }
  // Several agents may share a node. Its ranks share memory, so both name and address must agree.
  std::map<std::pair<std::string, std::string>, int> nodes;
  std::set<int> agents;
  std::vector<int> node_of_rank;
  node_of_rank.reserve(by_rank.size());
  agents_ = TaskRanges();
  for (const auto& [rank, task] : by_rank) {
    const std::string address = task->address().substr(0, task->address().rfind(':'));
    const int next_node = static_cast<int>(nodes.size());
    node_of_rank.push_back(nodes.try_emplace({task->host(), address}, next_node).first->second);
    if (agents.insert(task->host_index()).second) AddParticipant(task->task(), *agents_);
  }
  return PmiProcessMapping(node_of_rank);
}

absl::StatusOr<std::string> PmiExchange::Barrier(std::string puts) {
  RETURN_IF_ERROR(agents_.status());
  // One agent has all the ranks, and so all the puts.
  if (agents_->size() == 1) return "";
  v1::ReadRequest read;
  read.set_prefix(absl::StrCat("muster/mpi/", round_++, "/"));
  if (!puts.empty()) {
    RETURN_IF_ERROR(client_.Broadcast(absl::StrCat(read.prefix(), lowest_rank_), std::move(puts)));
  }
  RETURN_IF_ERROR(client_.Barrier("muster/mpi", Client::kForever, *agents_));
  ASSIGN_OR_RETURN(const v1::ReadResponse response, client_.Read(std::move(read)));
  std::string all;
  for (const v1::Entry& entry : response.entries()) all += entry.value();
  return all;
}

absl::Status PmiExchange::BarrierWith(const v1::TaskId& waiting, const v1::TaskId& exited) const {
  TaskRanges both;
  AddParticipant(waiting, both);
  AddParticipant(exited, both);
  Caller caller = client_.caller();
  caller.task = waiting;
  const std::string name = absl::StrCat("muster/mpi/", lowest_rank_);
  RETURN_IF_ERROR(Client(client_.connection(), caller).Barrier(name, Client::kForever, both));
  return absl::InternalError("a barrier was passed without a task that had exited");
}

}  // namespace muster
