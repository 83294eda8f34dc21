#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/file.h"

namespace muster {

// One job's host-wide locks on GPUs, by UUID. Each lock tells other jobs who holds it. They are
// released when this object is destroyed or the process dies. It is not thread-safe.
class GpuLocks {
 public:
  struct Owner {
    std::string job;
    std::string user;
    // The id and the name of the job in one of whose tasks this job runs, if it does. That job's
    // GPUs are this one's to use.
    std::vector<std::string> enclosing_job;
  };

  GpuLocks() = default;
  explicit GpuLocks(Owner owner) : owner_(std::move(owner)) {}

  bool Holds(const std::string& uuid) const { return held_.contains(uuid); }
  // Returns words such as "Muster job 4e71c0d4b26e of ann, pid 4711", or an empty string if no
  // other job holds the GPU.
  std::string OtherHolder(const std::string& uuid) const;

  // Holds just these GPUs. If another job has one of them, it takes no new one and returns false.
  bool HoldOnly(const std::set<std::string>& uuids);
  void Release(const std::string& uuid) { held_.erase(uuid); }

 private:
  struct Lock {
    Fd exclusion;
    Fd label;
  };

  std::string KeyOf(const std::string& uuid) const;

  Owner owner_;
  std::map<std::string, Lock> held_;
};

}  // namespace muster
