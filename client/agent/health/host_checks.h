// The checks of a host that are cheap. Each compares the host with how it has been, so that what a
// host never had is no fault. A fault is a clause such as "/tmp is full", and is empty if all is
// well. No class here is thread-safe.
#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/agent/host/gpus.h"

namespace muster {

// Finds out whether tasks can still write to a directory. It writes nothing itself.
class DirectoryCheck {
 public:
  // With `may_vanish`, it is no fault that the directory has been removed.
  DirectoryCheck(std::string path, bool may_vanish)
      : path_(std::move(path)), may_vanish_(may_vanish) {}

  // Blocks for as long as the file system does.
  std::string Run();

 private:
  const std::string path_;
  const bool may_vanish_;
  bool existed_ = false;
  bool was_writable_ = false;
};

// Finds the InfiniBand and RoCE ports that were active, and are no longer.
class InfinibandCheck {
 public:
  explicit InfinibandCheck(std::string sysfs = "/sys/class/infiniband")
      : sysfs_(std::move(sysfs)) {}

  // Blocks for as long as the driver does.
  std::string Run();

 private:
  const std::string sysfs_;
  // Each is written like "mlx5_0:1".
  std::set<std::string> were_active_;
};

// Finds the GPUs that were usable, and are no longer.
class GpuCheck {
 public:
  // Takes a result of ListGpus().
  std::string Run(const absl::StatusOr<std::vector<Gpu>>& survey);
  bool has_seen_gpus() const { return !were_usable_.empty(); }

 private:
  // These are UUIDs.
  std::set<std::string> were_usable_;
};

}  // namespace muster
