#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/event_loop.h"
#include "base/work_queue.h"
#include "deploy/code/blocks.h"
#include "deploy/code/code.pb.h"
#include "deploy/code/code_hooks.h"
#include "deploy/plan/plan.h"

namespace muster {

// The launcher's side of a snapshot's transfer.
//
// The hosts form a tree in the order in which they ask. The first fetches from the launcher, and
// each later one from an earlier one, so the launcher uploads each block once. It also serves any
// host that cannot get a block from its peer.
//
// Use it from the loop's thread. The loop, the plan and the hooks must outlive it.
class SnapshotSender {
 public:
  SnapshotSender(EventLoop& loop, const Plan& plan, const CodeHooks& hooks);

  void OnMessage(int node_rank, const CodeMessage& message);
  void OnHostFailed(int node_rank);
  // Returns "sending the code to 16 hosts: 40%", or nothing while no host is fetching.
  std::string Activity() const;

 private:
  struct Server {
    int node_rank = 0;
    std::string address;
    int clients = 0;
  };

  void ChooseSource(int node_rank, const std::string& address);
  void SendBlocks(int node_rank, const Digests& wanted);
  void OnHostDone(int node_rank);

  EventLoop& loop_;
  const CodeHooks& hooks_;
  const BlockDirectory blocks_;
  // The remote hosts that have neither got the snapshot nor failed.
  std::set<int> unfinished_;
  // The hosts that listen for peers, in the order in which they began to.
  std::vector<Server> servers_;
  // How far each host has come that has said so.
  std::map<int, int> percent_done_;
  WorkQueue reader_;
};

}  // namespace muster
