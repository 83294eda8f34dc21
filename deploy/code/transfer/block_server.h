#pragma once

#include <array>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "base/file.h"
#include "base/mutex.h"
#include "base/work_queue.h"
#include "deploy/code/blocks.h"

namespace muster {

// The most hosts that fetch from one host.
inline constexpr int kBlockFanOut = 2;

// Passes a host's blocks on to other hosts of the job, each as soon as it has arrived here. A peer
// sends one Digests on a PeerChannel, and gets those blocks in order. Thread-safe.
class BlockServer {
 public:
  BlockServer(BlockDirectory cache, std::string key)
      : cache_(std::move(cache)), key_(std::move(key)) {}
  // Waits for the peers that are being served.
  ~BlockServer() { Stop(); }

  // Listens on a port that the kernel picks, and returns it. The cache is about to get the blocks
  // in `coming`. Call it once.
  absl::StatusOr<int> Start(absl::flat_hash_set<std::string> coming);
  void OnBlockCached(const std::string& digest);
  // Closes the port, and lets no peer wait any longer.
  void Stop();

 private:
  void AcceptPeers(int listener);
  absl::Status Serve(Fd socket);

  const BlockDirectory cache_;
  const std::string key_;
  Mutex mutex_;
  CondVar changed_;
  absl::flat_hash_set<std::string> coming_ ABSL_GUARDED_BY(mutex_);
  Fd listener_ ABSL_GUARDED_BY(mutex_);
  // One more than the peers, so that a stranger's connection keeps none of them waiting.
  std::array<WorkQueue, kBlockFanOut + 1> threads_;
};

}  // namespace muster
