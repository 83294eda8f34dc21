// A few verbs for setting up offers and shapes, and reading a placement.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "service/core/placement/placement.h"

namespace muster {

struct Cluster {
  // Named a, b, c and so on. Its GPUs are numbered from 0.
  v1::Offer& Host(int slots, int gpus = 0, int cpus = 0, int64_t memory = 0) {
    v1::Offer& offer = offers.emplace_back();
    const size_t place = offers.size() - 1;
    offer.set_name(place < 26 ? std::string(1, static_cast<char>('a' + place))
                              : absl::StrCat("n", place));
    for (int i = 0; i < slots; ++i) offer.add_slots();
    for (int i = 0; i < gpus; ++i) AddDevice(offer, "gpu", absl::StrCat(i));
    for (int i = 0; i < cpus; ++i) offer.mutable_inventory()->add_cpus(i);
    if (memory > 0) offer.mutable_inventory()->set_memory(memory);
    return offer;
  }

  static v1::Device& AddDevice(v1::Offer& offer, const std::string& type, const std::string& id) {
    v1::Device& device = *offer.mutable_inventory()->add_devices();
    device.set_type(type);
    device.set_id(id);
    return device;
  }

  static void Claim(v1::Offer& offer, const std::string& role, int index = -1) {
    v1::Slot& slot = *offer.add_slots();
    slot.set_role(role);
    if (index >= 0) slot.set_index(index);
  }

  v1::Role& Role(const std::string& name, int count, int devices = 0) {
    v1::Role& role = *shape.add_roles();
    role.set_name(name);
    role.set_count(count);
    if (name == "ps") role.set_kind(v1::Role::SERVICE);
    if (name == "board") role.set_kind(v1::Role::SIDECAR);
    if (devices > 0) role.mutable_resources()->set_devices(devices);
    return role;
  }

  absl::StatusOr<JobPlacement> Placement(const JobPlacement& previous = {}) const {
    std::vector<const v1::Offer*> list;
    for (const v1::Offer& offer : offers) list.push_back(&offer);
    return Place(shape, list, previous);
  }

  // Such as "a0 a1 b | -": each task's host and devices, role by role. Or the error.
  std::string Show(const JobPlacement& previous = {}) const {
    const absl::StatusOr<JobPlacement> placement = Placement(previous);
    if (!placement.ok()) return std::string(placement.status().message());
    return absl::StrJoin(
        *placement, " | ", [&](std::string* out, const std::vector<SlotAssignment>& assignments) {
          out->append(absl::StrJoin(
              assignments, " ", [&](std::string* word, const SlotAssignment& assignment) {
                absl::StrAppend(word, assignment.offer < 0 ? "-" : offers[assignment.offer].name(),
                                absl::StrJoin(assignment.devices, ","));
              }));
        });
  }

  v1::Shape shape;
  std::deque<v1::Offer> offers;
};

}  // namespace muster
