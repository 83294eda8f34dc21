// Random clusters and shapes, checked against rules stated without the solver.
#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "absl/algorithm/container.h"
#include "gtest/gtest.h"
#include "proto/shape.h"
#include "tests/unit/placement/cluster.h"

namespace muster {
namespace {

constexpr int kSeeds = 5000;

class Draw : public Cluster {
 public:
  explicit Draw(int seed) : random_(seed) {}

  int Between(int least, int most) {
    return least + static_cast<int>(random_() % (most - least + 1));
  }
  bool OneIn(int times) { return Between(1, times) == 1; }

  void AnyHosts() {
    for (int i = Between(1, 6); i > 0; --i) {
      v1::Offer& offer = Host(Between(0, 6), Between(0, 4), Between(0, 8), Between(0, 8));
      for (int tpu = Between(-2, 2); tpu > 0; --tpu) {
        AddDevice(offer, "tpu", absl::StrCat("t", tpu));
      }
      for (v1::Device& device : *offer.mutable_inventory()->mutable_devices()) {
        if (OneIn(5)) device.set_busy("busy");
      }
    }
  }

  void AnyHostLimit(v1::Role& role) {
    for (const v1::Offer& offer : offers) {
      if (OneIn(2)) role.add_hosts(offer.name());
    }
  }

  void AnyResources(v1::Resources& wants) {
    if (OneIn(3)) wants.set_cpus(Between(1, 3));
    if (OneIn(4)) wants.set_memory(Between(1, 3));
    if (OneIn(2)) return;
    wants.set_devices(Between(1, 2));
    std::vector<std::string> types = {"gpu", "tpu", "cpu"};
    std::swap(types[0], types[Between(0, 1)]);
    for (int i = 0, count = Between(0, 3); i < count; ++i) wants.add_device_types(types[i]);
    if (OneIn(4)) wants.add_shared_types(types[0]);
  }

  void Anything() {
    AnyHosts();
    for (const char* name : {"worker", "ps", "board", "chief"}) {
      if (shape.roles_size() > 0 && OneIn(2)) continue;
      v1::Role& role = Role(name, Between(shape.roles_size() == 0 ? 0 : 1, 5));
      if (OneIn(3)) role.set_min_count(Between(1, std::max(role.count(), 1)));
      if (OneIn(3)) role.set_strategy(v1::Role::SPREAD);
      if (OneIn(4)) AnyHostLimit(role);
      AnyResources(*role.mutable_resources());
      for (v1::Offer& offer : offers) {
        if (OneIn(8)) Claim(offer, name, Between(-4, 4));
      }
    }
    if (OneIn(4)) shape.set_max_nodes(Between(1, 4));
  }

 private:
  std::mt19937 random_;
};

// What the tasks on one offer have taken.
struct Taken {
  std::set<int> slots;
  std::set<int> cpus;
  std::map<std::string, bool> device_is_shared;
  int64_t memory = 0;
};

void ExpectDevicesAreRight(const v1::Offer& offer, const v1::Resources& wants,
                           const SlotAssignment& assignment, Taken& taken) {
  const bool has_devices = wants.devices() > 0 && assignment.device_type != "cpu";
  EXPECT_EQ(std::set(assignment.devices.begin(), assignment.devices.end()).size(),
            has_devices ? wants.devices() : 0);
  if (wants.devices() > 0) {
    EXPECT_TRUE(wants.device_types().empty()
                    ? assignment.device_type == "gpu"
                    : absl::c_linear_search(wants.device_types(), assignment.device_type));
  }
  const bool shared = absl::c_linear_search(wants.shared_types(), assignment.device_type);
  for (const std::string& id : assignment.devices) {
    EXPECT_TRUE(absl::c_any_of(offer.inventory().devices(), [&](const v1::Device& device) {
      return device.id() == id && device.type() == assignment.device_type && device.busy().empty();
    }));
    const auto [use, is_first] = taken.device_is_shared.emplace(id, shared);
    EXPECT_TRUE(is_first || (shared && use->second)) << "device " << id << " is overbooked";
  }
}

void ExpectAssignmentIsRight(const v1::Offer& offer, const v1::Role& role, int index,
                             const SlotAssignment& assignment, Taken& taken) {
  const v1::Slot& slot = offer.slots(assignment.slot);
  EXPECT_TRUE(taken.slots.insert(assignment.slot).second);
  EXPECT_TRUE(slot.role().empty() || slot.role() == role.name());
  EXPECT_TRUE(slot.has_index()
                  ? slot.index() == index
                  : role.hosts().empty() || absl::c_linear_search(role.hosts(), offer.name()));
  EXPECT_EQ(assignment.cpus.size(), role.resources().cpus());
  for (const int cpu : assignment.cpus) {
    EXPECT_TRUE(taken.cpus.insert(cpu).second && cpu < offer.inventory().cpus_size());
  }
  taken.memory += role.resources().memory();
  EXPECT_LE(taken.memory, offer.inventory().memory());
  ExpectDevicesAreRight(offer, role.resources(), assignment, taken);
}

void ExpectSound(const Cluster& cluster, const JobPlacement& placement) {
  std::map<int, Taken> taken;
  for (int r = 0; r < cluster.shape.roles_size(); ++r) {
    const v1::Role& role = cluster.shape.roles(r);
    EXPECT_GE(placement[r].size(), LeastCount(role));
    EXPECT_TRUE(role.count() == 0 || std::ssize(placement[r]) <= role.count());
    for (int index = 0; index < std::ssize(placement[r]); ++index) {
      const SlotAssignment& assignment = placement[r][index];
      if (assignment.offer < 0) {
        EXPECT_EQ(role.kind(), v1::Role::SIDECAR);
      } else {
        ExpectAssignmentIsRight(cluster.offers[assignment.offer], role, index, assignment,
                                taken[assignment.offer]);
      }
    }
  }
  EXPECT_TRUE(cluster.shape.max_nodes() == 0 || std::ssize(taken) <= cluster.shape.max_nodes());
}

TEST(PlacementProperty, IsDeterministicNeverOverbooksAndGivesAllOrNothing) {
  int placed = 0;
  for (int seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    Draw draw(seed);
    draw.Anything();
    const absl::StatusOr<JobPlacement> placement = draw.Placement();
    EXPECT_TRUE(Cluster(draw).Placement() == placement);
    EXPECT_TRUE(placement.ok() || absl::IsResourceExhausted(placement.status()));
    if (placement.ok()) ExpectSound(draw, *placement);
    placed += placement.ok() ? 1 : 0;
  }
  EXPECT_GT(placed, kSeeds / 5);
  EXPECT_LT(placed, kSeeds * 4 / 5);
}

TEST(PlacementProperty, StaysSoundWhateverThePreviousAssignmentsWere) {
  for (int seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    Draw draw(seed);
    draw.Anything();
    const absl::StatusOr<JobPlacement> before = draw.Placement();
    if (!before.ok()) continue;
    std::swap(draw.offers.front(), draw.offers.back());
    const absl::StatusOr<JobPlacement> after = draw.Placement(*before);
    if (after.ok()) ExpectSound(draw, *after);
    EXPECT_TRUE(after.ok() || !draw.Placement().ok() || draw.shape.max_nodes() > 0);
  }
}

TEST(PlacementProperty, SurvivorsKeepTheirSlotsWhenASpareLikeTheLostHostComes) {
  for (int seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    Draw draw(seed);
    draw.AnyHosts();
    draw.AnyResources(*draw.Role("worker", draw.Between(1, 8)).mutable_resources());
    absl::StatusOr<JobPlacement> before = draw.Placement();
    if (!before.ok()) continue;
    draw.offers.push_back(draw.offers.front());
    draw.offers.pop_front();
    for (SlotAssignment& assignment : (*before)[0]) --assignment.offer;
    const absl::StatusOr<JobPlacement> after = draw.Placement(*before);
    ASSERT_TRUE(after.ok());
    for (size_t i = 0; i < (*before)[0].size(); ++i) {
      const SlotAssignment& assignment = (*before)[0][i];
      EXPECT_TRUE(assignment.offer < 0 || (assignment.offer == (*after)[0][i].offer &&
                                           assignment.slot == (*after)[0][i].slot));
      EXPECT_TRUE(assignment.offer < 0 || assignment == (*after)[0][i]);
    }
  }
}

// By Hall's theorem, the roles fit if every set of them has slots enough.
bool SlotsSuffice(const Cluster& cluster) {
  for (int set = 1; set < 1 << cluster.shape.roles_size(); ++set) {
    int tasks = 0;
    std::set<const v1::Slot*> slots;
    for (int r = 0; r < cluster.shape.roles_size(); ++r) {
      if ((set >> r & 1) == 0) continue;
      const v1::Role& role = cluster.shape.roles(r);
      tasks += role.count();
      for (const v1::Offer& offer : cluster.offers) {
        if (!role.hosts().empty() && !absl::c_linear_search(role.hosts(), offer.name())) continue;
        for (const v1::Slot& slot : offer.slots()) {
          if (slot.role().empty() || slot.role() == role.name()) slots.insert(&slot);
        }
      }
    }
    if (std::ssize(slots) < tasks) return false;
  }
  return true;
}

TEST(PlacementProperty, RolesHeldToHostsArePlacedWheneverThatIsPossible) {
  for (int seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    Draw draw(seed);
    for (int i = draw.Between(2, 6); i > 0; --i) draw.Host(draw.Between(1, 3));
    for (int i = draw.Between(2, 5); i > 0; --i) {
      draw.AnyHostLimit(draw.Role(absl::StrCat("r", i), draw.Between(1, 3)));
      if (draw.OneIn(3)) Cluster::Claim(draw.offers[draw.Between(0, 1)], absl::StrCat("r", i));
    }
    EXPECT_EQ(draw.Placement().ok(), SlotsSuffice(draw)) << "seed " << seed;
  }
}

int FreeGpus(const v1::Offer& offer) {
  return static_cast<int>(absl::c_count_if(
      offer.inventory().devices(),
      [](const v1::Device& device) { return device.type() == "gpu" && device.busy().empty(); }));
}

TEST(PlacementProperty, ARangeTakesAllThereIsAndTheBetterTypeFirst) {
  for (int seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    Draw draw(seed);
    draw.AnyHosts();
    draw.Host(1);
    v1::Role& role = draw.Role("worker", draw.Between(1, 20), 1);
    role.set_min_count(1);
    role.set_strategy(draw.OneIn(2) ? v1::Role::SPREAD : v1::Role::PACK);
    role.mutable_resources()->add_device_types("gpu");
    role.mutable_resources()->add_device_types("cpu");
    int slots = 0;
    int gpus = 0;
    for (const v1::Offer& offer : draw.offers) {
      slots += offer.slots_size();
      gpus += std::min(offer.slots_size(), FreeGpus(offer));
    }
    const std::vector<SlotAssignment> assignments = (*draw.Placement())[0];
    EXPECT_EQ(assignments.size(), std::min(slots, role.count()));
    EXPECT_EQ(absl::c_count_if(
                  assignments,
                  [](const SlotAssignment& assignment) { return assignment.device_type == "gpu"; }),
              std::min(gpus, role.count()));
    EXPECT_TRUE(absl::c_is_sorted(assignments, [](auto& a, auto& b) { return a.offer < b.offer; }));
  }
}

TEST(PlacementProperty, AHostWithRoomHasAtMostOneFewerWhenSpreadAndNoSuccessorWhenPacked) {
  for (int seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    Draw draw(seed);
    draw.AnyHosts();
    const bool spread = draw.OneIn(2);
    draw.Role("worker", draw.Between(1, 8), 1)
        .set_strategy(spread ? v1::Role::SPREAD : v1::Role::PACK);
    const absl::StatusOr<JobPlacement> placement = draw.Placement();
    if (!placement.ok()) continue;
    std::vector<int> counts(draw.offers.size());
    for (const SlotAssignment& assignment : (*placement)[0]) ++counts[assignment.offer];
    for (int i = 0; i < std::ssize(counts); ++i) {
      if (counts[i] == std::min(draw.offers[i].slots_size(), FreeGpus(draw.offers[i]))) continue;
      EXPECT_TRUE(spread ? counts[i] + 1 >= *absl::c_max_element(counts)
                         : (*placement)[0].back().offer <= i);
    }
  }
}

}  // namespace
}  // namespace muster
