#pragma once

#include <map>
#include <optional>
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
    // The job's name, if `job` is its id.
    std::string job_name;
  };
  // What the locks tell of another job. What they do not tell is empty or 0, and long names are
  // cut.
  struct Holder {
    // Returns words such as "Muster job 4e71c0d4b26e of ann, pid 4711".
    std::string Describe() const;

    std::string job;
    std::string job_name;
    std::string user;
    // This is the job's agent.
    int pid = 0;
  };

  // Returns the job that holds the GPU, if any does.
  static std::optional<Holder> FindHolder(const std::string& uuid);

  GpuLocks() = default;
  explicit GpuLocks(Owner owner) : owner_(std::move(owner)) {}

  bool Holds(const std::string& uuid) const { return held_.contains(uuid); }
  bool IsHeldByOther(const std::string& uuid) const;
  // Describes that job, or returns an empty string if there is none.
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
  // This lock is taken with the first GPU. Its name holds the user's and the job's full names, for
  // which a label has no room.
  Fd names_;
};

}  // namespace muster
