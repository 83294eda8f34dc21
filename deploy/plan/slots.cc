#include "deploy/plan/slots.h"

#include <algorithm>
#include <functional>
#include <iterator>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/plan/roles.h"
#include "proto/limits.h"
#include "proto/policy.h"
#include "proto/shape.h"

namespace muster {
namespace {

bool NeverRunsOut(const v1::Resources& wants) {
  return wants.cpus() == 0 && wants.memory() == 0 &&
         (!wants.shared_types().empty() || absl::c_linear_search(wants.device_types(), "cpu"));
}

class SlotLayout {
 public:
  SlotLayout(const JobSettings& job, v1::Shape& shape, std::vector<PlannedHost>& hosts)
      : job_(job), shape_(shape), hosts_(hosts), has_count_(hosts.size()), used_(hosts.size()) {}

  absl::Status Run() {
    ApplyPerHost();
    // A role that is held to some hosts goes first, and one that fills goes last.
    std::vector<int> order = RankOrder(shape_);
    absl::c_stable_partition(order, [&](int i) { return !shape_.roles(i).hosts().empty(); });
    absl::c_stable_partition(order, [&](int i) { return shape_.roles(i).count() > 0; });
    for (const int role : order) RETURN_IF_ERROR(AddSlotsFor(shape_.roles(role)));
    RETURN_IF_ERROR(CheckEnoughSlots(AllActive(), least_tasks_, "the job"));

    CountTheFillingRole();
    WaitForEverySlot();
    const bool even = absl::c_none_of(has_count_, std::identity()) && !WantsResources(shape_) &&
                      (shape_.roles_size() > 1 || job_.spares > 0);
    if (hosts_.size() > 1 && (even || job_.nodes)) SpreadByDefault(job_, shape_);
    SizeSpares();
    DropIdleSlots();
    return CheckLimit();
  }

 private:
  // --per-host fills in the missing counts. If none is missing, it replaces them.
  void ApplyPerHost() {
    const bool all = absl::c_all_of(hosts_, [](const Host& host) { return host.slots > 0; });
    for (size_t i = 0; i < hosts_.size(); ++i) {
      PlannedHost& host = hosts_[i];
      if ((job_.per_host > 0 || job_.per_gpu) && (all || host.slots == 0)) {
        host.slots = job_.per_host;
        host.slot_per_gpu = job_.per_gpu;
      }
      has_count_[i] = host.slots > 0 || host.slot_per_gpu;
    }
  }

  std::vector<int> AllActive() const { return ActiveHostsOf(v1::Role()); }

  std::vector<int> ActiveHostsOf(const v1::Role& role) const {
    const absl::flat_hash_set<absl::string_view> named(role.hosts().begin(), role.hosts().end());
    std::vector<int> candidates;
    for (int i = 0; i < std::ssize(hosts_); ++i) {
      if (!hosts_[i].spare && (named.empty() || named.contains(hosts_[i].name))) {
        candidates.push_back(i);
      }
    }
    return candidates;
  }

  absl::Status AddSlotsFor(const v1::Role& role) {
    std::vector<int> candidates = ActiveHostsOf(role);
    if (candidates.empty()) {
      return InvalidArgument("role ", role.name(),
                             " may run only on hosts that are spares; the spares are the last of "
                             "the job's hosts, so list one of the role's hosts earlier");
    }
    if (NeedsExtraSlots(job_, role)) {
      for (int i = 0; i < role.count(); ++i) {
        hosts_[candidates[i % candidates.size()]].role_slots.push_back(role.name());
      }
      return absl::OkStatus();
    }
    least_tasks_ += LeastCount(role);
    int left = std::max(role.count(), LeastCount(role));
    std::vector<int> uncounted;
    for (const int i : candidates) {
      if (!has_count_[i]) uncounted.push_back(i);
      const int taken = has_count_[i] ? std::min(left, hosts_[i].slots - used_[i]) : 0;
      used_[i] += taken;
      left -= taken;
    }
    short_of_slots_ |= left > 0 && uncounted.empty();
    if (!uncounted.empty() && HasResources(role)) {
      RETURN_IF_ERROR(OfferUpTo(role, uncounted));
    } else if (!uncounted.empty()) {
      DistributeTasks(role, left, uncounted);
    }
    if (role.hosts().empty()) return absl::OkStatus();
    return CheckEnoughSlots(candidates, LeastCount(role), "role " + role.name());
  }

  // Returns the most tasks that one host may have to take of `tasks`.
  int LargestShare(int tasks) const {
    const int hosts = std::max(shape_.min_nodes(), 1);
    return (tasks + hosts - 1) / hosts;
  }

  // Only the agent knows what its host has free, so it is given an upper bound.
  absl::Status OfferUpTo(const v1::Role& role, const std::vector<int>& candidates) {
    if (role.count() == 0 && role.min_count() > 0 && NeverRunsOut(role.resources())) {
      return InvalidArgument("role ", role.name(),
                             " can share devices or run without one, so nothing limits its number "
                             "of tasks; give a range with an end, like 2-8, or add --per-host");
    }
    int bound = role.hosts().empty() ? LargestShare(role.count()) : role.count();
    if (role.count() == 0) bound = role.min_count() > 0 ? kMaxSlots : 1;
    for (const int i : candidates) {
      hosts_[i].slots = std::min(hosts_[i].slots + bound, kMaxSlots);
      hosts_[i].trim_slots = true;
    }
    return absl::OkStatus();
  }

  // Adds slots for the tasks evenly, with the remainder on the hosts that have the fewest tasks so
  // far.
  void DistributeTasks(const v1::Role& role, int tasks, std::vector<int> candidates) {
    const int size = static_cast<int>(candidates.size());
    if (role.count() == 0) tasks = std::max(tasks, size);
    const bool may_shrink = role.count() > 0 && role.hosts().empty() && shape_.min_nodes() > 0 &&
                            shape_.min_nodes() < size;
    absl::c_stable_sort(candidates, [&](int a, int b) { return used_[a] < used_[b]; });
    for (int turn = 0; turn < size; ++turn) {
      const int share =
          may_shrink ? LargestShare(tasks) : tasks / size + (turn < tasks % size ? 1 : 0);
      PlannedHost& host = hosts_[candidates[turn]];
      used_[candidates[turn]] += share;
      // The agent may trim open slots, and these must stay.
      if (WantsResources(shape_)) {
        host.role_slots.insert(host.role_slots.end(), share, role.name());
      } else {
        host.slots += share;
      }
    }
  }

  absl::Status CheckEnoughSlots(const std::vector<int>& candidates, int64_t tasks,
                                absl::string_view who) {
    int64_t slots = 0;
    for (const int i : candidates) {
      if (!has_count_[i] || hosts_[i].slot_per_gpu) return absl::OkStatus();
      slots += hosts_[i].slots;
    }
    if (tasks <= slots) return absl::OkStatus();
    return InvalidArgument(who, " has ", Plural(tasks, "task"), ", but only ",
                           Plural(slots, "slot"), " on ", Plural(std::ssize(candidates), "host"),
                           "; add hosts, raise --per-host or ask for fewer tasks");
  }

  // If the count of the role that fills the slots is certain, this puts it in the shape, so that
  // the missing tasks can be named and a spare does not change the job's size.
  void CountTheFillingRole() {
    if (job_.per_gpu || WantsResources(shape_) || shape_.min_nodes() != shape_.max_nodes()) return;
    int64_t left = 0;
    for (const int i : AllActive()) left += hosts_[i].slots;
    v1::Role* filling = nullptr;
    for (v1::Role& role : *shape_.mutable_roles()) {
      if (role.count() == 0) filling = &role;
      if (!NeedsExtraSlots(job_, role)) left -= role.count();
      if (shape_.max_nodes() > 0 && !role.hosts().empty()) return;
    }
    if (filling == nullptr || !filling->hosts().empty() || left < LeastCount(*filling)) return;
    filling->set_count(static_cast<int>(std::min<int64_t>(left, INT32_MAX)));
    filling->clear_min_count();
    fills_every_slot_ = true;
  }

  // A role without a count would start on the first GPU that is free. A job that may wait needs all
  // its slots, on as many hosts as it must have.
  void WaitForEverySlot() {
    v1::Role& role = *shape_.mutable_roles(0);
    if (!WaitsForFree(job_.agent.policy()) || job_.per_gpu || shape_.roles_size() > 1 ||
        !HasResources(role) || role.count() > 0 || role.min_count() > 0) {
      return;
    }
    std::vector<int> slots;
    for (const int i : ActiveHostsOf(role)) slots.push_back(hosts_[i].slots);
    absl::c_sort(slots);
    if (shape_.min_nodes() > 0 && shape_.min_nodes() < std::ssize(slots)) {
      slots.resize(shape_.min_nodes());
    }
    role.set_min_count(absl::c_accumulate(slots, 0));
  }

  // Gives each spare enough slots to replace any other host.
  void SizeSpares() {
    if (job_.spares == 0) return;
    PlannedHost widest;
    for (const int i : AllActive()) {
      widest.slots = std::max(widest.slots, hosts_[i].slots);
      widest.trim_slots |= hosts_[i].trim_slots;
      std::vector<std::string> own = hosts_[i].role_slots;
      absl::c_sort(own);
      std::vector<std::string> both;
      absl::c_set_union(widest.role_slots, own, std::back_inserter(both));
      widest.role_slots = std::move(both);
    }
    for (size_t i = hosts_.size() - job_.spares; i < hosts_.size(); ++i) {
      hosts_[i].role_slots = widest.role_slots;
      if (has_count_[i]) continue;
      hosts_[i].slots = widest.slots;
      hosts_[i].trim_slots = widest.trim_slots;
    }
  }

  // Drops the slots and hosts that no task would take, so that a small job does not wait for them.
  void DropIdleSlots() {
    const auto is_packed = [](const v1::Role& role) {
      return role.count() > 0 && role.strategy() == v1::Role::PACK && !HasResources(role);
    };
    if (!job_.per_gpu && !job_.nodes && !short_of_slots_ && !fills_every_slot_ &&
        absl::c_all_of(shape_.roles(), is_packed)) {
      for (const int i : AllActive()) hosts_[i].slots = used_[i];
    }
    std::erase_if(hosts_, [](const PlannedHost& host) {
      return host.slots == 0 && host.role_slots.empty() && !host.slot_per_gpu;
    });
  }

  absl::Status CheckLimit() {
    for (PlannedHost& host : hosts_) {
      const int own = static_cast<int>(host.role_slots.size());
      if (host.trim_slots) host.slots = std::max(std::min(host.slots, kMaxSlots - own), 1);
      if (host.slots + own <= kMaxSlots) continue;
      return absl::OutOfRangeError(absl::StrCat(host.name, " would have ", host.slots + own,
                                                " tasks; the limit for one host is ", kMaxSlots));
    }
    return absl::OkStatus();
  }

  const JobSettings& job_;
  v1::Shape& shape_;
  std::vector<PlannedHost>& hosts_;
  // For each host, whether the user has said how many slots it has.
  std::vector<bool> has_count_;
  // For each host, the slots that tasks would take if each role were packed in turn.
  std::vector<int> used_;
  int64_t least_tasks_ = 0;
  bool short_of_slots_ = false;
  bool fills_every_slot_ = false;
};

}  // namespace

absl::Status LayOutSlots(const JobSettings& job, v1::Shape& shape,
                         std::vector<PlannedHost>& hosts) {
  return SlotLayout(job, shape, hosts).Run();
}

}  // namespace muster
