#include "client/agent/host/gpu_locks.h"

#include <unistd.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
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
// The name of this lock goes on with "USER/JOB_NAME".
std::string JobNamesPrefix(const std::string& job) { return absl::StrCat("names/", job, "/"); }

// A label is "JOB of USER, pid N", or "JOB, pid N". A job's name has no space.
GpuLocks::Holder ReadGpuLabel(const std::string& key) {
  const std::pair<std::string, std::string> label =
      absl::StrSplit(Printable(FindHostLock(GpuLabelPrefix(key))), ", pid ");
  GpuLocks::Holder holder;
  std::tie(holder.job, holder.user) =
      std::pair<std::string, std::string>(absl::StrSplit(label.first, " of "));
  if (!absl::SimpleAtoi(label.second, &holder.pid)) holder.pid = 0;
  return holder;
}

}  // namespace

// The jobs within one job lock its GPUs among themselves, under keys of their own.
std::string GpuLocks::KeyOf(const std::string& uuid) const {
  if (owner_.enclosing_job.empty()) return uuid;
  const std::string holder = ReadGpuLabel(uuid).job;
  const bool encloses = std::ranges::any_of(owner_.enclosing_job, [&](const std::string& job) {
    return job.substr(0, kJobNameInLabel) == holder;
  });
  return encloses ? uuid + "+" : uuid;
}

std::string GpuLocks::Holder::Describe() const {
  if (job.empty()) return "another Muster job";
  return absl::StrCat("Muster job ", job, user.empty() ? "" : " of ", user, ", pid ", pid);
}

std::optional<GpuLocks::Holder> GpuLocks::FindHolder(const std::string& uuid) {
  if (!IsHostLocked(GpuLockName(uuid))) return std::nullopt;
  Holder holder = ReadGpuLabel(uuid);
  const std::pair<std::string, std::string> names =
      absl::StrSplit(Printable(FindHostLock(JobNamesPrefix(holder.job))), '/');
  // Two jobs that were started by `join` may have one name, and two users.
  if (!absl::StartsWith(names.first, holder.user)) return holder;
  std::tie(holder.user, holder.job_name) = names;
  return holder;
}

bool GpuLocks::IsHeldByOther(const std::string& uuid) const {
  return !Holds(uuid) && IsHostLocked(GpuLockName(KeyOf(uuid)));
}

std::string GpuLocks::OtherHolder(const std::string& uuid) const {
  return IsHeldByOther(uuid) ? ReadGpuLabel(KeyOf(uuid)).Describe() : "";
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
  if (!taken.empty() && !names_.valid()) {
    // If this fails, another agent of the job on this host has told the same.
    names_ = TakeHostLock(absl::StrCat(JobNamesPrefix(owner_.job.substr(0, kJobNameInLabel)),
                                       owner_.user, "/",
                                       owner_.job_name.empty() ? owner_.job : owner_.job_name))
                 .value_or(Fd());
  }
  held_.merge(taken);
  return true;
}

}  // namespace muster
