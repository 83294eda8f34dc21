#include "service/core/attempt.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/address.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/limits.h"
#include "proto/shape.h"
#include "proto/tasks.h"

namespace muster {

Attempt::Attempt(const record::Job& job, const Roster& roster, Seating seating)
    : job_(job), roster_(roster) {
  role_starts_.push_back(0);
  for (const auto& seats : seating) {
    role_starts_.push_back(role_starts_.back() + static_cast<int>(seats.size()));
  }
  tasks_.reserve(role_starts_.back());
  for (int role = 0; role < job.shape().roles_size(); ++role) {
    if (job.shape().roles(role).kind() == v1::Role::WORKER) deciding_kind_ = v1::Role::WORKER;
    int index = 0;
    for (Seat& seat : seating[role]) {
      tasks_.push_back({.role = role, .index = index++, .seat = std::move(seat)});
    }
  }
  for (Task& task : tasks_) {
    if (task.placed()) AddToShare(task);
  }
  GiveRanks();
  FindStandInHost();
  if (job.policy().has_stdin_task()) {
    const v1::TaskId& id = job.policy().stdin_task();
    stdin_task_ = id.role().empty() ? master_ : Find(id);
  }
}

void Attempt::AddToShare(Task& task) {
  shares_.resize(roster_.members().size());
  Share& share = shares_[task.seat.offer];
  hosts_ += share.tasks.empty() ? 1 : 0;
  size_ += IsSidecar(task) ? 0 : 1;
  share.slots.resize(MemberOf(task).offer().slots_size(), -1);
  share.slots[task.seat.slot] = static_cast<int>(&task - tasks_.data());
  share.tasks.push_back(share.slots[task.seat.slot]);
  Count(task, +1);
}

void Attempt::GiveRanks() {
  absl::flat_hash_map<std::string, int> node_of_group;
  for (const int role : RankOrder(job_.shape())) {
    if (!IsRanked(job_.shape().roles(role))) break;
    for (int i = role_starts_[role]; i < role_starts_[role + 1]; ++i) {
      Task& task = tasks_[i];
      int& node = shares_[task.seat.offer].node;
      if (node < 0) {
        const std::string& group = MemberOf(task).offer().node_group();
        const int next = static_cast<int>(node_sizes_.size());
        node = group.empty() ? next : node_of_group.try_emplace(group, next).first->second;
        if (node == next) node_sizes_.push_back(0);
      }
      task.local_rank = node_sizes_[node]++;
      task.rank = world_size_++;
      if (task.rank == 0) master_ = &task;
    }
  }
}

void Attempt::FindStandInHost() {
  for (const Member& member : roster_.members()) {
    const v1::Offer& offer = member.offer();
    if (TasksOn(member).empty() || IsLoopback(offer.host())) continue;
    if (offer.server_host().empty() || IsLoopback(offer.server_host())) continue;
    stand_in_host_ = offer.server_host();
    return;
  }
}

void Attempt::Count(const Task& task, int sign) {
  const auto count = [sign](int& counter, bool condition) { counter += condition ? sign : 0; };
  if (IsSidecar(task)) return count(counts_.open_sidecars, !task.closed());
  count(counts_.unready, task.state.phase() < v1::TaskState::READY);
  count(counts_.unexited, !task.exited());
  count(counts_.open, !task.closed());
  count(counts_.undecided, Decides(task) && !task.closed());
  count(counts_.unsucceeded, Decides(task) && !task.succeeded());
}

void Attempt::SeatLate(Task& task, const Member& member, int slot) {
  spec();
  short_spec();
  task.seat = {.offer = member.number(), .slot = slot};
  AddToShare(task);
}

absl::Span<const Task> Attempt::TasksOfRole(int role) const {
  return absl::MakeConstSpan(tasks_).subspan(role_starts_[role],
                                             role_starts_[role + 1] - role_starts_[role]);
}

const std::vector<int>& Attempt::TasksOn(const Member& member) const {
  static const std::vector<int> none;
  return static_cast<size_t>(member.number()) < shares_.size() ? shares_[member.number()].tasks
                                                               : none;
}

Task* Attempt::Find(const v1::TaskId& id) {
  const int role = FindRole(job_.shape(), id.role());
  if (role < 0 || static_cast<size_t>(id.index()) >= TasksOfRole(role).size()) return nullptr;
  Task& task = tasks_[role_starts_[role] + id.index()];
  return task.placed() ? &task : nullptr;
}

Task* Attempt::InSlot(const Member& member, int slot) {
  if (TasksOn(member).empty()) return nullptr;
  const std::vector<int>& slots = shares_[member.number()].slots;
  return static_cast<size_t>(slot) < slots.size() && slots[slot] >= 0 ? &tasks_[slots[slot]]
                                                                      : nullptr;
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

const std::string& Attempt::HostOf(const Member& member) const {
  const std::string& host = member.offer().host();
  return !stand_in_host_.empty() && IsLoopback(host) ? stand_in_host_ : host;
}

std::string Attempt::AddressOf(const Task& task) const {
  const Member& member = MemberOf(task);
  if (HostOf(member).empty()) return "";
  return JoinHostPort(HostOf(member), member.offer().slots(task.seat.slot).port());
}

v1::TaskStatus Attempt::StatusOf(const Task& task) const {
  v1::TaskStatus status;
  *status.mutable_task() = IdOf(task);
  if (task.rank >= 0) status.set_rank(task.rank);
  status.set_host(MemberOf(task).name());
  status.set_host_index(task.seat.offer);
  status.set_address(AddressOf(task));
  *status.mutable_state() = task.state;
  if (task.last_output != absl::InfinitePast()) {
    status.set_last_output_at(ToSeconds(task.last_output));
  }
  status.set_lost(task.lost);
  status.mutable_devices()->Add(task.seat.devices.begin(), task.seat.devices.end());
  status.mutable_cpus()->Add(task.seat.cpus.begin(), task.seat.cpus.end());
  return status;
}

v1::Placement Attempt::PlacementOf(const Member* member) const {
  v1::Placement placement;
  if (master_ != nullptr) {
    const v1::Offer& offer = MemberOf(*master_).offer();
    placement.set_master_host(HostOf(MemberOf(*master_)));
    placement.set_master_port(offer.master_port() != 0 ? offer.master_port()
                                                       : offer.slots(master_->seat.slot).port());
  }
  placement.set_world_size(world_size_);
  placement.set_num_nodes(static_cast<int>(node_sizes_.size()));
  placement.set_one_task_a_node(world_size_ == placement.num_nodes());
  if (member == nullptr) return placement;

  placement.set_host(HostOf(*member));
  for (const int place : TasksOn(*member)) {
    const Task& task = tasks_[place];
    v1::Assignment& assignment = *placement.add_assignments();
    assignment.set_slot(task.seat.slot);
    *assignment.mutable_task() = IdOf(task);
    assignment.set_address(AddressOf(task));
    assignment.set_role_size(static_cast<int>(TasksOfRole(task.role).size()));
    assignment.mutable_devices()->Add(task.seat.devices.begin(), task.seat.devices.end());
    assignment.set_device_type(task.seat.device_type);
    assignment.mutable_cpus()->Add(task.seat.cpus.begin(), task.seat.cpus.end());
    assignment.set_reads_stdin(&task == stdin_task_);
    if (task.rank < 0) continue;
    assignment.set_rank(task.rank);
    assignment.set_local_rank(task.local_rank);
    placement.set_node_rank(shares_[member->number()].node);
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

const std::string& Attempt::spec() const {
  return spec_ ? *spec_ : spec_.emplace(MakeSpec(std::numeric_limits<int64_t>::max()));
}

const std::string& Attempt::short_spec() const {
  return short_spec_ ? *short_spec_ : short_spec_.emplace(MakeSpec(kMaxVariableBytes));
}

Seating Attempt::seating() const {
  Seating seating(job_.shape().roles_size());
  for (const Task& task : tasks_) seating[task.role].push_back(task.seat);
  return seating;
}

}  // namespace muster
