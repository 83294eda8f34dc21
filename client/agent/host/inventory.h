// What this host has for tasks: CPUs, memory and GPUs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "muster/v1/job.pb.h"

namespace muster {

struct Gpu {
  // Its `id` is what CUDA_VISIBLE_DEVICES takes for it on this host.
  v1::Device device;
  // This names the GPU however it is numbered or masked.
  std::string uuid;
};

// Asks nvidia-smi for the GPUs that `visible`, a value of CUDA_VISIBLE_DEVICES,
// lets CUDA see; null means unset. A host without nvidia-smi has none. It runs
// children and waits for them, for at most a minute.
absl::StatusOr<std::vector<Gpu>> ListGpus(const char* visible);

// Does the same from the CSV output, without header, of `--query-gpu=index,uuid,name`
// and `--query-compute-apps=gpu_uuid,pid`.
absl::StatusOr<std::vector<Gpu>> ParseGpus(absl::string_view gpus, absl::string_view processes,
                                           const char* visible);

// Returns the numbers of the CPUs that this process may use.
std::vector<int> AllowedCpus();
// Returns the host's memory in bytes, or the limit of this process's cgroup if lower.
int64_t UsableMemory();

}  // namespace muster
