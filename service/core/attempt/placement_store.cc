#include "service/core/attempt/placement_store.h"

namespace muster {

absl::StatusOr<JobPlacement> PlacementStore::Restore(const JobRows& rows, const Roster& roster) {
  RETURN_IF_ERROR(ReadRow(rows, kPlacementRow, record_));
  const auto slot_exists = [&](int member, int slot) {
    return static_cast<size_t>(member) < roster.members().size() && slot >= 0 &&
           slot < roster.members()[member].offer().slots_size();
  };
  const v1::Shape& shape = context_.job.shape();
  if (record_.roles_size() != shape.roles_size()) return DamagedRow(kPlacementRow);
  JobPlacement placement(shape.roles_size());
  int tasks = 0;
  for (int role = 0; role < shape.roles_size(); ++role) {
    for (const record::Placement::Assignment& stored : record_.roles(role).assignments()) {
      const bool unplaced = shape.roles(role).kind() == v1::Role::SIDECAR && stored.member() == -1;
      if (!unplaced && !slot_exists(stored.member(), stored.slot())) {
        return DamagedRow(kPlacementRow);
      }
      placement[role].push_back({.offer = stored.member(),
                                 .slot = stored.slot(),
                                 .device_type = stored.device_type(),
                                 .devices = {stored.devices().begin(), stored.devices().end()},
                                 .cpus = {stored.cpus().begin(), stored.cpus().end()}});
      ++tasks;
    }
  }
  for (const record::Placement::LateAssignment& late : record_.late()) {
    if (late.task() < 0 || late.task() >= tasks || !slot_exists(late.member(), late.slot())) {
      return DamagedRow(kPlacementRow);
    }
  }
  return placement;
}

void PlacementStore::Set(const JobPlacement& placement) {
  record_.Clear();
  if (!context_.outbox.durable()) return;
  for (const auto& assignments : placement) {
    record::Placement::Role& role = *record_.add_roles();
    for (const SlotAssignment& assignment : assignments) {
      record::Placement::Assignment& stored = *role.add_assignments();
      stored.set_member(assignment.offer);
      stored.set_slot(assignment.slot);
      stored.set_device_type(assignment.device_type);
      stored.mutable_devices()->Add(assignment.devices.begin(), assignment.devices.end());
      stored.mutable_cpus()->Add(assignment.cpus.begin(), assignment.cpus.end());
    }
  }
  context_.Save(kPlacementRow, record_);
}

void PlacementStore::AddLate(int task, const Member& member, int slot) {
  record::Placement::LateAssignment& late = *record_.add_late();
  late.set_task(task);
  late.set_member(member.number());
  late.set_slot(slot);
  context_.Save(kPlacementRow, record_);
}

}  // namespace muster
