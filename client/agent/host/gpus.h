// What nvidia-smi says about this host's GPUs.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "muster/v1/job.pb.h"

namespace muster {

// A compute process, as nvidia-smi lists it.
struct GpuProcess {
  // This is 0 if nvidia-smi gives no number.
  int pid = 0;
  std::string program;
};

struct Gpu {
  // Its `id` is its entry in the user's CUDA_VISIBLE_DEVICES, or else nvidia-smi's index.
  v1::Device device;
  // This names the GPU however it is numbered or masked. It is empty for one that cannot be opened.
  std::string uuid;
  // What a task's CUDA_VISIBLE_DEVICES must hold for it. That is the id, since some libraries read
  // only numbers there, unless CUDA may count this host's GPUs otherwise than nvidia-smi does.
  std::string mask_entry;
  // No task can run on it, even by sharing it. `device.busy` says why.
  bool unusable = false;
  // These are as they were when it was listed. Memory is in bytes, and 0 if it is not known.
  int64_t memory_used = 0;
  int64_t memory_total = 0;
  std::vector<GpuProcess> processes;

  void MarkUnusable(absl::string_view why);
  // Returns a clause such as "GPU 1 is in use by pid 4711", for a GPU that is not free.
  std::string DescribeUse() const;
};

// The fields that ParseGpus() expects of `--query-gpu` and of `--query-compute-apps`.
inline constexpr char kGpuFields[] =
    "index,uuid,memory.used,memory.total,mig.mode.current,display_active,pstate,name";
inline constexpr char kGpuProcessFields[] = "gpu_uuid,pid,process_name";

// Asks nvidia-smi for the GPUs that `visible`, a value of CUDA_VISIBLE_DEVICES, lets CUDA see; null
// means unset. A host without nvidia-smi has none. It runs children and waits for them, for at most
// a minute, so an event loop must not call it.
absl::StatusOr<std::vector<Gpu>> ListGpus(const char* visible);

// Does the same from the CSV output, without header, of the two queries.
absl::StatusOr<std::vector<Gpu>> ParseGpus(absl::string_view gpus, absl::string_view processes,
                                           const char* visible);

// These two block as ListGpus() does, and fail with NOT_FOUND on a host without nvidia-smi. Their
// keys are the GPUs' UUIDs. The first leaves out a GPU that does not tell its use, as under MIG.
// The second gives the ids of compute processes as the driver knows them, outside any container.
absl::StatusOr<std::map<std::string, v1::GpuUse>> MeasureGpus();
absl::StatusOr<std::map<std::string, std::vector<int>>> ListGpuProcessIds();

// Says what to do on a host that seems to have GPUs which ListGpus() cannot find. Otherwise OK.
absl::Status CheckForUnlistedGpus();

}  // namespace muster
