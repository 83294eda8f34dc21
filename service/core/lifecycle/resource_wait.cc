#include "service/core/lifecycle/resource_wait.h"

#include <algorithm>
#include <cstdint>
#include <random>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "service/core/membership/place_members.h"

namespace muster {
namespace {

constexpr absl::Duration kFirstBackOffRange = absl::Seconds(1);
constexpr int kMostBackOffDoublings = 5;

// Returns a number from 0 to 1. The core has no randomness, but a job's id is random. Unlike a
// library's hash, a seed_seq gives the same number in every process.
double FractionFrom(absl::string_view text) {
  uint32_t number = 0;
  std::seed_seq(text.begin(), text.end()).generate(&number, &number + 1);
  return static_cast<double>(number) / UINT32_MAX;
}

}  // namespace

void ResourceWait::Continue() {
  if (!begun_) deadline_.Set(context_.timers.After(context_.job.policy().wait_free_s()), on_timer_);
  begun_ = true;
  back_off_due_ = collisions_;
}

bool ResourceWait::MayTry() {
  if (expired()) return true;
  // The back-off counts from now, because all who wait for a GPU see it become free at once.
  if (backed_off_ < back_off_due_) {
    backed_off_ = back_off_due_;
    const absl::Duration range =
        kFirstBackOffRange * (1 << std::min(backed_off_ - 1, kMostBackOffDoublings));
    const double fraction = FractionFrom(absl::StrCat(backed_off_, context_.job.id()));
    back_off_.Set(context_.now() + range * fraction, on_timer_);
  }
  return !back_off_.pending();
}

bool FitsOnceFree(const record::Job& job, const Roster& roster, bool faults_may_pass) {
  std::vector<v1::Offer> offers;
  bool any_busy = false;
  for (const Member* member : AvailableInOrder(roster, {})) {
    v1::Inventory& inventory = *offers.emplace_back(member->offer()).mutable_inventory();
    any_busy |= !inventory.busy_cpus().empty();
    inventory.mutable_cpus()->MergeFrom(inventory.busy_cpus());
    for (v1::Device& device : *inventory.mutable_devices()) {
      if (device.busy().empty() || (device.unusable() && !faults_may_pass)) continue;
      any_busy = true;
      device.clear_busy();
    }
    if (DeviceThatKeepsOut(inventory) != nullptr) offers.pop_back();
  }
  std::vector<const v1::Offer*> pointers;
  pointers.reserve(offers.size());
  for (const v1::Offer& offer : offers) pointers.push_back(&offer);
  return any_busy && Place(job.shape(), pointers, {}).ok();
}

std::string DescribePartlyBusyHosts(const Roster& roster) {
  std::vector<std::string> clauses;
  for (const Member* member : AvailableInOrder(roster, {})) {
    const v1::Device* device = DeviceThatKeepsOut(member->offer().inventory());
    if (device == nullptr) continue;
    clauses.push_back(
        Printable(absl::StrCat("GPU ", device->id().substr(0, 48), " of ", member->name(), " is ",
                               device->busy().substr(0, 120))));
  }
  if (clauses.empty()) return "";
  constexpr size_t kMostNamed = 4;
  return "--per-host gpu needs every GPU of a host, but " + ListSome(clauses, kMostNamed, 0, "; ");
}

}  // namespace muster
