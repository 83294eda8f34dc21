#include "client/agent/health/host_checks.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "client/keeper/kernel_files.h"
#include "proto/limits.h"

namespace muster {
namespace {

constexpr size_t kMostDevicesInFault = 4;

// A write can fail while a few blocks are left, so a disk counts as full a little before it is.
bool IsDiskFull(const struct statvfs& disk) {
  constexpr uint64_t kLeastFreeBytes = 16 * kMiB;
  const uint64_t size = disk.f_blocks * disk.f_frsize;
  const uint64_t free = (geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize;
  return free < std::min(kLeastFreeBytes, size / 100);
}

// Returns none if the directory cannot be read, as on a host without such devices.
std::vector<std::filesystem::path> EntriesOf(const std::filesystem::path& directory) {
  std::vector<std::filesystem::path> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory, error), end; entry != end;
       entry.increment(error)) {
    entries.push_back(entry->path());
  }
  return entries;
}

// Adds `now` to `before`, and returns what only `before` has.
std::vector<std::string> NoteAndFindMissing(const std::set<std::string>& now,
                                            std::set<std::string>& before) {
  before.insert(now.begin(), now.end());
  std::vector<std::string> missing;
  std::ranges::set_difference(before, now, std::back_inserter(missing));
  return missing;
}

}  // namespace

std::string DirectoryCheck::Run() {
  const std::string name = Printable(path_);
  struct statvfs disk {};
  if (statvfs(path_.c_str(), &disk) != 0) {
    const int error = errno;
    if (error == ENOENT) return existed_ && !may_vanish_ ? name + " has vanished" : "";
    // A directory that is not the user's may belong to a role that runs elsewhere.
    if (!existed_ && (error == EACCES || error == ENOTDIR)) return "";
    return absl::StrCat(name, " gives the error '", std::strerror(error), "'");
  }
  existed_ = true;
  if (access(path_.c_str(), W_OK) != 0) {
    return errno == EROFS && was_writable_ ? name + " has become read-only" : "";
  }
  was_writable_ = true;
  if (IsDiskFull(disk)) return name + " is full";
  // A file system that makes inodes as it needs them says that it has none at all.
  return disk.f_files > 0 && disk.f_ffree == 0 ? name + " has no inode left" : "";
}

std::string InfinibandCheck::Run() {
  std::set<std::string> active;
  for (const std::filesystem::path& device : EntriesOf(sysfs_)) {
    for (const std::filesystem::path& port : EntriesOf(device / "ports")) {
      // The file reads "4: ACTIVE", or for example "1: DOWN".
      if (!absl::StrContains(ReadKernelFile(port / "state"), "ACTIVE")) continue;
      active.insert(absl::StrCat(device.filename().native(), ":", port.filename().native()));
    }
  }
  const std::vector<std::string> down = NoteAndFindMissing(active, were_active_);
  if (down.empty()) return "";
  return absl::StrCat("InfiniBand port ", ListSome(down, kMostDevicesInFault), " has gone down");
}

std::string GpuCheck::Run(const absl::StatusOr<std::vector<Gpu>>& survey) {
  if (!survey.ok()) {
    return has_seen_gpus() ? absl::StrCat("the GPUs cannot be listed: ", survey.status().message())
                           : "";
  }
  std::set<std::string> usable;
  for (const Gpu& gpu : *survey) {
    // A survey of the whole host lists no MIG instance.
    if (!gpu.unusable && absl::StartsWith(gpu.uuid, "GPU-")) usable.insert(gpu.uuid);
  }
  const std::vector<std::string> lost = NoteAndFindMissing(usable, were_usable_);
  return lost.empty() ? "" : ListSome(lost, kMostDevicesInFault) + " has vanished or failed";
}

}  // namespace muster
