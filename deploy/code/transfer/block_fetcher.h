#pragma once

#include <deque>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "deploy/code/blocks.h"
#include "deploy/code/code.pb.h"
#include "deploy/code/transfer/block_server.h"
#include "deploy/code/transfer/launcher_mailbox.h"
#include "deploy/code/transfer/peer_channel.h"

namespace muster {

// Gets a snapshot's blocks for one host: from its cache, or else from the host that the launcher
// names. If that one cannot be reached, falls silent or sends a wrong block, the rest come from the
// launcher. Use it from one thread. Its calls block, and its arguments must outlive it.
class BlockFetcher {
 public:
  BlockFetcher(const CodePlan& plan, const BlockDirectory& cache, LauncherMailbox& launcher,
               BlockServer& server);

  // Finds what the cache lacks, and asks for it. Unless `own_host` is empty, other hosts may fetch
  // from this one at that IP address.
  absl::Status Start(const std::string& own_host);
  // This is a BlockSource. It also caches a missing block that is not needed, since a peer may need
  // it.
  absl::StatusOr<std::string> Get(const std::string& digest, bool needed);

 private:
  absl::Status AskPeer(const std::string& address);
  // These return the block's bytes, once it is checked and cached.
  absl::StatusOr<std::string> FromPeer(const std::string& digest);
  absl::StatusOr<std::string> FromLauncher(const std::string& digest);
  absl::StatusOr<std::string> Keep(const std::string& digest, const std::string& compressed);
  void ReportProgress();

  const CodePlan& plan_;
  const BlockDirectory& cache_;
  LauncherMailbox& launcher_;
  BlockServer& server_;

  // The blocks that have yet to come, in the snapshot's order.
  std::deque<std::string> missing_;
  std::optional<PeerChannel> peer_;
  // The blocks that the launcher has been asked for and has yet to send, in order, and those that
  // it has sent ahead of their use.
  std::deque<std::string> requested_;
  absl::flat_hash_map<std::string, std::string> arrived_;

  size_t missing_at_start_ = 0;
  absl::Time reported_at_ = absl::InfinitePast();
};

}  // namespace muster
