#include "deploy/code/transfer/snapshot_sender.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/diagnostics.h"
#include "base/text.h"
#include "deploy/code/transfer/block_server.h"

namespace muster {

SnapshotSender::SnapshotSender(EventLoop& loop, const Plan& plan, const CodeHooks& hooks)
    : loop_(loop), hooks_(hooks), blocks_(plan.code.block_directory()) {
  for (int rank = 0; plan.code.has_snapshot() && rank < std::ssize(plan.hosts); ++rank) {
    if (!plan.hosts[rank].local) unfinished_.insert(rank);
  }
}

void SnapshotSender::OnMessage(int node_rank, const CodeMessage& message) {
  if (message.has_fetching()) ChooseSource(node_rank, message.fetching());
  if (message.has_wanted()) SendBlocks(node_rank, message.wanted());
  if (!message.has_percent_done()) return;
  percent_done_[node_rank] = message.percent_done();
  if (message.percent_done() == 100) OnHostDone(node_rank);
  hooks_.on_activity(Activity());
}

void SnapshotSender::ChooseSource(int node_rank, const std::string& address) {
  // A host that is taken back asks a second time.
  unfinished_.insert(node_rank);
  std::erase_if(servers_, [&](const Server& server) { return server.node_rank == node_rank; });
  const auto source =
      std::ranges::find_if(servers_, [](const Server& one) { return one.clients < kBlockFanOut; });
  CodeMessage answer;
  answer.set_source("");
  if (source != servers_.end()) {
    ++source->clients;
    answer.set_source(source->address);
  }
  hooks_.send(node_rank, std::move(answer));
  if (!address.empty()) servers_.push_back({node_rank, address});
}

void SnapshotSender::SendBlocks(int node_rank, const Digests& wanted) {
  reader_.Post([this, node_rank, wanted] {
    for (const std::string& digest : wanted.digests()) {
      absl::StatusOr<std::string> compressed = blocks_.ReadCompressed(digest);
      LOG_IF_ERROR(compressed.status());
      CodeMessage message;
      message.set_block(compressed.ok() ? *std::move(compressed) : "");
      loop_.Post([this, node_rank, message = std::move(message)]() mutable {
        hooks_.send(node_rank, std::move(message));
      });
    }
  });
}

void SnapshotSender::OnHostFailed(int node_rank) {
  std::erase_if(servers_, [&](const Server& server) { return server.node_rank == node_rank; });
  if (percent_done_.erase(node_rank) > 0) hooks_.on_activity(Activity());
  OnHostDone(node_rank);
}

void SnapshotSender::OnHostDone(int node_rank) {
  unfinished_.erase(node_rank);
  if (!unfinished_.empty()) return;
  CodeMessage message;
  message.set_stop_serving(true);
  for (const Server& server : servers_) hooks_.send(server.node_rank, message);
  servers_.clear();
}

std::string SnapshotSender::Activity() const {
  int64_t sum = 0;
  for (const auto& [rank, percent] : percent_done_) sum += percent;
  const int64_t hosts = std::ssize(percent_done_);
  if (sum == 100 * hosts) return "";
  return absl::StrCat("sending the code to ", Plural(hosts, "host"), ": ", sum / hosts, "%");
}

}  // namespace muster
