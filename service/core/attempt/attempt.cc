#include "service/core/attempt/attempt.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/address.h"
#include "base/diagnostics.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/limits.h"
#include "proto/node_list.h"
#include "proto/shape.h"
#include "proto/tasks.h"

namespace muster {

Attempt::Attempt(const record::Job& job, const Roster& roster, JobPlacement placement)
    : job_(job), roster_(roster) {
  role_starts_.push_back(0);
  for (const auto& assignments : placement) {
    role_starts_.push_back(role_starts_.back() + static_cast<int>(assignments.size()));
  }
  tasks_.reserve(role_starts_.back());
  for (int role = 0; role < job.shape().roles_size(); ++role) {
    if (job.shape().roles(role).kind() == v1::Role::WORKER) deciding_kind_ = v1::Role::WORKER;
    int index = 0;
    for (SlotAssignment& assignment : placement[role]) {
      tasks_.push_back({.role = role, .index = index++, .assignment = std::move(assignment)});
    }
  }
  for (Task& task : tasks_) {
    if (task.placed()) AddToHost(task);
  }
  GiveRanks();
  FindLoopbackReplacement();
  if (job.policy().has_stdin_task()) {
    const v1::TaskId& id = job.policy().stdin_task();
    stdin_task_ = id.role().empty() ? master_ : Find(id);
  }
}

void Attempt::AddToHost(const Task& task) {
  by_member_.resize(roster_.members().size());
  HostTasks& host = by_member_[task.assignment.offer];
  hosts_ += host.tasks.empty() ? 1 : 0;
  size_ += IsSidecar(task) ? 0 : 1;
  host.by_slot.resize(MemberOf(task).offer().slots_size());
  host.by_slot[task.assignment.slot] = &task;
  host.tasks.push_back(&task);
  Count(task, +1, counts_);
}

void Attempt::GiveRanks() {
  absl::flat_hash_map<std::string, int> node_of_group;
  std::vector<std::string> node_names;
  for (const int role : RankOrder(job_.shape())) {
    if (!IsRanked(job_.shape().roles(role))) break;
    for (int i = role_starts_[role]; i < role_starts_[role + 1]; ++i) {
      Task& task = tasks_[i];
      int& node = by_member_[task.assignment.offer].node;
      if (node < 0) {
        const std::string& group = MemberOf(task).offer().node_group();
        const int next = static_cast<int>(node_sizes_.size());
        node = group.empty() ? next : node_of_group.try_emplace(group, next).first->second;
        if (node == next) {
          node_sizes_.push_back(0);
          node_names.push_back(MemberOf(task).name());
        }
      }
      task.local_rank = node_sizes_[node]++;
      task.rank = world_size_++;
      if (task.rank == 0) master_ = &task;
    }
  }
  node_list_ = FormatNodeList(node_names);
  tasks_per_node_ = FormatTasksPerNode(node_sizes_);
}

void Attempt::FindLoopbackReplacement() {
  for (const Member& member : roster_.members()) {
    const v1::Offer& offer = member.offer();
    if (TasksOn(member).empty() || IsLoopback(offer.host())) continue;
    if (offer.server_host().empty() || IsLoopback(offer.server_host())) continue;
    loopback_replacement_ = offer.server_host();
    return;
  }
}

void Attempt::Count(const Task& task, int sign, Counts& counts) const {
  const auto count = [sign](int& counter, bool condition) { counter += condition ? sign : 0; };
  if (IsSidecar(task)) {
    count(counts.open_sidecars, !task.closed());
    return;
  }
  count(counts.unready, task.state.phase() < v1::TaskState::READY);
  count(counts.unexited, !task.exited());
  count(counts.open, !task.closed());
  count(counts.without_progress, !task.exited() && task.state.no_progress());
  count(counts.undecided, Decides(task) && !task.closed());
  count(counts.unsucceeded, Decides(task) && !task.succeeded());
}

void Attempt::AssignLate(int place, const Member& member, int slot) {
  // Both specs are made now, so that they leave the sidecar out for every reader.
  spec();
  short_spec();
  tasks_[place].assignment = {.offer = member.number(), .slot = slot};
  AddToHost(tasks_[place]);
}

absl::Span<const Task> Attempt::TasksOfRole(int role) const {
  return absl::MakeConstSpan(tasks_).subspan(role_starts_[role],
                                             role_starts_[role + 1] - role_starts_[role]);
}

const TaskList& Attempt::TasksOn(const Member& member) const {
  static const TaskList none;
  return member.number() < std::ssize(by_member_) ? by_member_[member.number()].tasks : none;
}

bool Attempt::HasOpenMainTask(const Member& member) const {
  return std::ranges::any_of(
      TasksOn(member), [this](const Task* task) { return !IsSidecar(*task) && !task->closed(); });
}

TaskList Attempt::TasksIn(const TaskSpans& spans) const {
  TaskList tasks;
  for (const auto& [start, end] : spans) {
    for (int place = start; place < end; ++place) tasks.push_back(&tasks_[place]);
  }
  return tasks;
}

const Task* Attempt::Find(const v1::TaskId& id) const {
  const int role = FindRole(job_.shape(), id.role());
  if (role < 0 || id.index() < 0 || id.index() >= std::ssize(TasksOfRole(role))) return nullptr;
  const Task& task = TasksOfRole(role)[id.index()];
  return task.placed() ? &task : nullptr;
}

const Task* Attempt::InSlot(const Member& member, int slot) const {
  if (TasksOn(member).empty()) return nullptr;
  const TaskList& slots = by_member_[member.number()].by_slot;
  return slot >= 0 && slot < std::ssize(slots) ? slots[slot] : nullptr;
}

absl::StatusOr<TaskSpans> Attempt::Select(const TaskRanges& ranges) const {
  constexpr int kMostRanges = 1 << 16;
  if (ranges.size() > kMostRanges) {
    return absl::OutOfRangeError(
        absl::StrCat(ranges.size(), " ranges of tasks are named; the limit is ", kMostRanges));
  }
  TaskSpans spans;
  for (const v1::TaskRange& range : ranges) {
    const int role = FindRole(shape(), range.role());
    const int size = role < 0 ? 0 : static_cast<int>(TasksOfRole(role).size());
    const int last = range.has_last() ? std::min(range.last(), size - 1) : size - 1;
    if (range.first() < 0 || range.first() > last) {
      return InvalidArgument("no task matches ",
                             Quoted(TaskName(MakeTaskId(range.role(), range.first()))), "; job ",
                             job_.name(), " has ", DescribeShape(shape()));
    }
    spans.emplace_back(role_starts_[role] + range.first(), role_starts_[role] + last + 1);
  }
  std::sort(spans.begin(), spans.end());
  TaskSpans merged;
  for (const auto& [start, end] : spans) {
    if (merged.empty() || merged.back().second < start) merged.emplace_back(start, end);
    merged.back().second = std::max(merged.back().second, end);
  }
  return merged;
}

v1::TaskId Attempt::IdOf(const Task& task) const {
  return MakeTaskId(RoleOf(task).name(), task.index);
}

std::string Attempt::Describe(const Task& task) const {
  return absl::StrCat(TaskName(IdOf(task)), " on ", MemberOf(task).name());
}

std::string Attempt::NameTasks(const TaskList& tasks) const {
  std::vector<v1::TaskId> ids;
  ids.reserve(tasks.size());
  for (const Task* task : tasks) ids.push_back(IdOf(*task));
  return FormatTasks(ids);
}

const std::string& Attempt::HostOf(const Member& member) const {
  const std::string& host = member.offer().host();
  return !loopback_replacement_.empty() && IsLoopback(host) ? loopback_replacement_ : host;
}

std::string Attempt::AddressOf(const Task& task) const {
  const Member& member = MemberOf(task);
  if (HostOf(member).empty()) return "";
  return JoinHostPort(HostOf(member), member.offer().slots(task.assignment.slot).port());
}

v1::TaskStatus Attempt::StatusOf(const Task& task) const {
  v1::TaskStatus status;
  *status.mutable_task() = IdOf(task);
  if (task.rank >= 0) status.set_rank(task.rank);
  status.set_host(MemberOf(task).name());
  status.set_host_index(task.assignment.offer);
  status.set_address(AddressOf(task));
  *status.mutable_state() = task.state;
  if (task.last_output != absl::InfinitePast()) {
    status.set_last_output_at(ToSeconds(task.last_output));
  }
  status.set_lost(task.lost);
  status.mutable_devices()->Add(task.assignment.devices.begin(), task.assignment.devices.end());
  status.mutable_cpus()->Add(task.assignment.cpus.begin(), task.assignment.cpus.end());
  return status;
}

v1::Placement Attempt::PlacementOf(const Member* member) const {
  v1::Placement placement;
  if (master_ != nullptr) {
    const v1::Offer& offer = MemberOf(*master_).offer();
    placement.set_master_host(HostOf(MemberOf(*master_)));
    placement.set_master_port(offer.master_port() != 0
                                  ? offer.master_port()
                                  : offer.slots(master_->assignment.slot).port());
  }
  placement.set_world_size(world_size_);
  placement.set_num_nodes(static_cast<int>(node_sizes_.size()));
  placement.set_one_task_a_node(world_size_ == placement.num_nodes());
  if (member == nullptr) return placement;

  placement.set_host(HostOf(*member));
  if (member->record.request().wants_node_list()) {
    placement.set_node_list(node_list_);
    placement.set_tasks_per_node(tasks_per_node_);
  }
  for (const Task* own : TasksOn(*member)) {
    const Task& task = *own;
    v1::Assignment& assignment = *placement.add_assignments();
    assignment.set_slot(task.assignment.slot);
    *assignment.mutable_task() = IdOf(task);
    assignment.set_address(AddressOf(task));
    assignment.set_role_size(static_cast<int>(TasksOfRole(task.role).size()));
    assignment.mutable_devices()->Add(task.assignment.devices.begin(),
                                      task.assignment.devices.end());
    assignment.set_device_type(task.assignment.device_type);
    assignment.mutable_cpus()->Add(task.assignment.cpus.begin(), task.assignment.cpus.end());
    assignment.set_reads_stdin(&task == stdin_task_);
    if (task.rank < 0) continue;
    assignment.set_rank(task.rank);
    assignment.set_local_rank(task.local_rank);
    placement.set_node_rank(by_member_[member->number()].node);
    placement.set_local_world_size(node_sizes_[placement.node_rank()]);
  }
  return placement;
}

std::string Attempt::MakeSpec(int64_t limit) const {
  v1::ClusterSpec spec;
  for (int role = 0; role < job_.shape().roles_size(); ++role) {
    v1::ClusterSpec::Entry& entry = *spec.add_roles();
    entry.set_role(job_.shape().roles(role).name());
    entry.set_kind(job_.shape().roles(role).kind());
    int64_t bytes = -1;
    for (const Task& task : TasksOfRole(role)) {
      if (!task.placed() || bytes >= limit) break;
      bytes += 1 + std::ssize(*entry.add_addresses() = AddressOf(task));
    }
    if (bytes >= limit) spec.mutable_roles()->RemoveLast();
  }
  return spec.SerializeAsString();
}

const absl::Cord& Attempt::spec() const {
  return spec_ ? *spec_ : spec_.emplace(MakeSpec(std::numeric_limits<int64_t>::max()));
}

const absl::Cord& Attempt::short_spec() const {
  return short_spec_ ? *short_spec_ : short_spec_.emplace(MakeSpec(kMaxVariableBytes));
}

JobPlacement Attempt::placement() const {
  JobPlacement placement(job_.shape().roles_size());
  for (const Task& task : tasks_) placement[task.role].push_back(task.assignment);
  return placement;
}

void Attempt::CheckInvariants() const {
  Counts counts;
  std::vector<bool> rank_taken(world_size_);
  for (const Task& task : tasks_) {
    CHECK(task.placed() || IsSidecar(task));
    if (!task.placed()) continue;
    Count(task, +1, counts);
    CHECK_EQ(InSlot(MemberOf(task), task.assignment.slot), &task) << "two tasks share a slot";
    CHECK_EQ(task.rank >= 0, IsRanked(RoleOf(task)));
    if (task.rank < 0) continue;
    CHECK(task.rank < world_size_ && !rank_taken[task.rank]);
    rank_taken[task.rank] = true;
  }
  CHECK_EQ(std::count(rank_taken.begin(), rank_taken.end(), true), world_size_);
  CHECK(counts == counts_);
}

}  // namespace muster
