#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/agent/mpi/pmi_wire.h"
#include "muster/v1/job.pb.h"

namespace muster {

struct PmiAbort {
  int slot = 0;
  // The command is reported to have exited with this, which is not 0.
  int code = 0;
  // If this is not empty, it is a line for the task's stderr.
  std::string remark;
};

// What a PmiHost asks of its owner. Ranks are named by their slots.
struct PmiEffects {
  // Each text is whole lines.
  std::vector<std::pair<int, std::string>> replies;
  // End these commands at once.
  std::vector<PmiAbort> aborts;
  // Find the job's PMI_process_mapping. Answer with MappingFound().
  bool find_mapping = false;
  // All ranks here are at a barrier. Share these puts with the other hosts, wait for them, and
  // answer with BarrierEnded().
  std::optional<std::string> puts;
  // The first task waits at a barrier for the second, which has exited. Answer with
  // BarrierEnded().
  std::optional<std::pair<v1::TaskId, v1::TaskId>> broken_barrier;
};

// One agent's part of an MPI world in one attempt. It answers its ranks' PMI requests from its own
// copy of the world's keys, and involves the other hosts once for each barrier. It does no I/O.
class PmiHost {
 public:
  struct Rank {
    v1::TaskId task;
    int rank = 0;
    // MPI_APPNUM, which is the place of the task's role among those that have ranks.
    int application = 0;
  };

  // `name` is the same on all hosts, and differs between worlds. The key of `ranks` is the slot.
  PmiHost(std::string name, int world_size, const std::map<int, Rank>& ranks);

  // A process of the task has called MPI_Init. Returns false, and fails the task, if it may not.
  bool Connected(int slot);
  void LineReceived(int slot, absl::string_view line);
  void Disconnected(int slot) { members_.at(slot).connected = false; }
  // The task's command has ended. This corrects `exit` where MPI knows better.
  void Exited(int slot, v1::Exit& exit);

  // The value is unset if the mapping is too long.
  void MappingFound(const absl::StatusOr<std::optional<std::string>>& mapping);
  // `puts` are those of all hosts, joined.
  void BarrierEnded(const absl::StatusOr<std::string>& puts);

  PmiEffects TakeEffects() { return std::exchange(effects_, {}); }
  // Returns the tasks that wait at the first barrier of their MPI_Init.
  std::vector<v1::TaskId> WaitingInInit() const;

 private:
  enum class Awaits { kNothing, kMapping, kBarrier };
  struct Member : Rank {
    bool connected = false;
    // It has called MPI_Init, and not MPI_Finalize since.
    bool initialized = false;
    bool passed_barrier = false;
    bool exited = false;
    Awaits awaits = Awaits::kNothing;
    // How the task is to be reported. Only the code, the detail and the error are set.
    std::optional<v1::Exit> failure;
  };

  absl::Status Handle(int slot, const PmiRequest& request);
  absl::Status Put(int slot, absl::string_view key, absl::string_view value);
  // Fails if the world's keys would pass their limit.
  absl::Status Store(absl::string_view key, absl::string_view value);
  void Get(int slot, absl::string_view key);
  void AdvanceBarrier();
  void Reply(int slot, absl::string_view line);
  void Fail(int slot, int code, absl::string_view detail, absl::string_view peer_error = "");
  void FailUnserved(int slot, const absl::Status& why);
  void FailThoseThatAwait(Awaits what, const absl::Status& why);

  const std::string name_;
  const int world_size_;
  std::map<int, Member> members_;
  absl::flat_hash_map<std::string, std::string> keys_;
  int64_t stored_bytes_ = 0;
  // The puts since the last barrier, as lines of "KEY VALUE".
  std::string new_puts_;
  bool mapping_asked_ = false;
  bool mapping_known_ = false;
  // The owner has yet to call BarrierEnded().
  bool barrier_under_way_ = false;
  PmiEffects effects_;
};

}  // namespace muster
