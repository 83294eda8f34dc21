// Reads what `scontrol --details show job` prints. Only slurmctld knows which GPUs a job has on
// each of its nodes, and unlike a job's variables its answer cannot be left over from another job.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace muster {

// A job, or one component of a heterogeneous job.
struct SlurmComponent {
  struct Node {
    std::string name;
    int cpus = 0;
    // The count of each generic resource, such as "gpu", over all its types.
    std::map<std::string, int64_t> gres;

    int gpus() const;
  };

  // Returns a field such as "JobState", which is empty if the job does not have it.
  absl::string_view Field(const std::string& name) const;
  // Returns the number with which the field begins, or else 0.
  int Count(const std::string& name) const;
  // Returns the number of GPUs in a field such as "TresPerTask", or else 0.
  int GpusIn(const std::string& name) const;

  std::map<std::string, std::string> fields;
  // They are in the order of the job's node list. A job that does not run may have none.
  std::vector<Node> nodes;
};

// Returns the components of job `id`, in order. The other tasks of its array are left out.
absl::StatusOr<std::vector<SlurmComponent>> ParseSlurmJob(absl::string_view text,
                                                          absl::string_view id);

}  // namespace muster
