#include "client/agent/host/gpu_locks.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/diagnostics.h"
#include "base/text.h"
#include "client/agent/host/ports.h"

namespace muster {
namespace {

// A lock's name has room for only so much of these beside a UUID.
constexpr size_t kJobNameInLabel = 24;
constexpr size_t kUserNameInLabel = 12;

std::string GpuLockName(const std::string& key) { return absl::StrCat("gpu/", key); }
// A label is a second lock, whose name goes on with the holder's description.
std::string GpuLabelPrefix(const std::string& key) { return absl::StrCat("by/", key, "/"); }

}  // namespace

// The jobs within one job lock its GPUs among themselves, under keys of their own.
std::string GpuLocks::KeyOf(const std::string& uuid) const {
  if (owner_.enclosing_job.empty()) return uuid;
  const std::string label = FindHostLock(GpuLabelPrefix(uuid));
  const std::string holder = label.substr(0, label.find_first_of(" ,"));
  const bool encloses = std::ranges::any_of(owner_.enclosing_job, [&](const std::string& job) {
    return job.substr(0, kJobNameInLabel) == holder;
  });
  return encloses ? uuid + "+" : uuid;
}

std::string GpuLocks::OtherHolder(const std::string& uuid) const {
  if (Holds(uuid)) return "";
  const std::string key = KeyOf(uuid);
  if (!IsHostLocked(GpuLockName(key))) return "";
  const std::string label = FindHostLock(GpuLabelPrefix(key));
  return label.empty() ? "another Muster job" : "Muster job " + Printable(label);
}

bool GpuLocks::HoldOnly(const std::set<std::string>& uuids) {
  std::erase_if(held_, [&](const auto& lock) { return !uuids.contains(lock.first); });
  const std::string label =
      absl::StrCat(owner_.job.substr(0, kJobNameInLabel), owner_.user.empty() ? "" : " of ",
                   owner_.user.substr(0, kUserNameInLabel), ", pid ", getpid());
  // All jobs lock in the same order, so that of two that race, one gets all that it wants.
  std::map<std::string, Lock> taken;
  for (const std::string& uuid : uuids) {
    if (Holds(uuid)) continue;
    const std::string key = KeyOf(uuid);
    absl::StatusOr<Fd> exclusion = TakeHostLock(GpuLockName(key));
    if (!exclusion.ok()) {
      VLOG(1) << "cannot lock " << uuid << ": " << exclusion.status();
      return false;
    }
    // Without its label the lock works as well, and others call the holder "another Muster job".
    taken[uuid] = {*std::move(exclusion), TakeHostLock(GpuLabelPrefix(key) + label).value_or(Fd())};
  }
  held_.merge(taken);
  return true;
}

}  // namespace muster
