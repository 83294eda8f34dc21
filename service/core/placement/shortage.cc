#include "service/core/placement/shortage.h"

#include <algorithm>
#include <set>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/shape.h"

namespace muster::placement {
namespace {

// gRPC cuts a status text at 8 KiB, and a reader gives up sooner.
constexpr int kMostHostsNamed = 12;

std::vector<std::string> WantedTypes(const Ledger& empty, int role) {
  std::vector<std::string> types;
  for (const int need : empty.NeedsOf(role)) types.push_back(empty.needs()[need].device_type);
  std::erase(types, "");
  return types;
}

std::string DeviceNoun(absl::string_view type) {
  return type == "gpu" ? "GPU" : absl::StrCat(type, " device");
}

std::string DescribeRequest(const Ledger& empty, int role_index) {
  const v1::Role& role = empty.shape().roles(role_index);
  const v1::Resources& wants = role.resources();
  std::vector<std::string> choices;
  for (const std::string& type : WantedTypes(empty, role_index)) {
    choices.push_back(type == "cpu" ? "no device" : Plural(wants.devices(), DeviceNoun(type)));
  }
  std::vector<std::string> parts;
  if (!choices.empty()) parts.push_back(absl::StrJoin(choices, " or "));
  if (wants.cpus() > 0) parts.push_back(Plural(wants.cpus(), "CPU"));
  if (wants.memory() > 0) parts.push_back(HumanBytes(wants.memory()));

  std::string text = absl::StrCat(LeastCount(role) == role.count() ? "" : "at least ",
                                  Plural(LeastCount(role), role.name() + " task"));
  if (!parts.empty()) absl::StrAppend(&text, " with ", absl::StrJoin(parts, " and "), " each");
  if (role.hosts().empty()) return text;
  const auto last = role.hosts().begin() + std::min(role.hosts_size(), kMostHostsNamed);
  return absl::StrCat(text, " on ", absl::StrJoin(role.hosts().begin(), last, ","),
                      last == role.hosts().end() ? "" : ",...");
}

std::string DescribeDevices(const v1::Inventory& inventory, const std::string& type) {
  int total = 0;
  std::vector<const v1::Device*> busy;
  for (const v1::Device& device : inventory.devices()) {
    if (device.type() != type) continue;
    ++total;
    if (!device.busy().empty()) busy.push_back(&device);
  }
  if (total == 0) return "no " + DeviceNoun(type);
  std::string text =
      absl::StrCat(total - std::ssize(busy), " of ", Plural(total, DeviceNoun(type)));
  if (busy.empty()) return text;
  return absl::StrCat(text, " (", DeviceNoun(type), " ", busy[0]->id().substr(0, 48), " is ",
                      busy[0]->busy().substr(0, 120), busy.size() > 1 ? ", ...)" : ")");
}

std::string DescribeOffer(const Ledger& empty, int place, int role_index) {
  const v1::Offer& offer = *empty.offers()[place];
  const v1::Role& role = empty.shape().roles(role_index);
  const v1::Resources& wants = role.resources();
  std::vector<std::string> parts;
  for (const std::string& type : WantedTypes(empty, role_index)) {
    if (type != "cpu") parts.push_back(DescribeDevices(offer.inventory(), type));
  }
  if (wants.cpus() > 0) parts.push_back(Plural(offer.inventory().cpus_size(), "CPU"));
  if (wants.memory() > 0) parts.push_back(HumanBytes(offer.inventory().memory()));
  const auto usable = [&](const v1::Slot& slot) {
    return slot.role().empty() || slot.role() == role.name();
  };
  // Slots are worth a word only where they run out first.
  const int64_t slots = absl::c_count_if(offer.slots(), usable);
  int64_t resource_room = 0;
  for (const int need : empty.NeedsOf(role_index)) resource_room += empty.ResourceRoom(place, need);
  if (parts.empty() || slots < resource_room) parts.push_back(Plural(slots, "slot"));
  return absl::StrCat(offer.name(), " has ", absl::StrJoin(parts, ", "));
}

}  // namespace

absl::Status Shortage(const v1::Shape& shape, Offers offers, int role_index,
                      absl::string_view obstacle) {
  const v1::Role& role = shape.roles(role_index);
  const Ledger empty(shape, offers);
  std::vector<int> candidates;
  const std::set<absl::string_view> named(role.hosts().begin(), role.hosts().end());
  for (int offer = 0; offer < empty.num_offers(); ++offer) {
    if (named.empty() || named.contains(offers[offer]->name())) candidates.push_back(offer);
  }
  std::vector<std::string> hosts;
  for (const int offer : candidates) {
    if (hosts.size() == kMostHostsNamed) {
      hosts.push_back(AndMore(std::ssize(candidates) - kMostHostsNamed, "host"));
      break;
    }
    hosts.push_back(DescribeOffer(empty, offer, role_index));
  }
  const std::string free = hosts.empty() ? "No such host has joined"
                                         : absl::StrCat("Free: ", absl::StrJoin(hosts, "; "));
  return absl::ResourceExhaustedError(Printable(absl::StrCat(
      "asked for ", DescribeRequest(empty, role_index), ", but ", obstacle, ". ", free)));
}

}  // namespace muster::placement
