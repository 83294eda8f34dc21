#include "deploy/code/transfer/block_fetcher.h"

#include <algorithm>
#include <utility>

#include "base/address.h"
#include "base/clock.h"
#include "base/diagnostics.h"
#include "base/status.h"

namespace muster {
namespace {

// This many blocks may be on their way from the launcher, which holds them in memory meanwhile.
constexpr size_t kBlocksInFlight = 8;
constexpr absl::Duration kProgressInterval = absl::Milliseconds(250);

}  // namespace

BlockFetcher::BlockFetcher(const CodePlan& plan, const BlockDirectory& cache,
                           LauncherMailbox& launcher, BlockServer& server)
    : plan_(plan), cache_(cache), launcher_(launcher), server_(server) {}

absl::Status BlockFetcher::Start(const std::string& own_host) {
  absl::flat_hash_set<std::string> coming;
  for (const Snapshot::Part& part : plan_.snapshot().parts()) {
    for (const std::string& digest : part.block_digests()) {
      if (!cache_.Touch(digest) && coming.insert(digest).second) missing_.push_back(digest);
    }
  }
  missing_at_start_ = missing_.size();
  VLOG(1) << "the cache lacks " << missing_.size() << " blocks of the snapshot";
  CodeMessage message;
  message.set_fetching("");
  if (!own_host.empty()) {
    const absl::StatusOr<int> port = server_.Start(std::move(coming));
    LOG_IF_ERROR(Annotate(port.status(), "cannot listen for peers"));
    if (port.ok()) message.set_fetching(JoinHostPort(own_host, *port));
  }
  launcher_.Send(std::move(message));
  if (missing_.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const CodeMessage answer, launcher_.Await(CodeMessage::kSource));
  if (answer.source().empty()) return absl::OkStatus();
  VLOG(1) << "fetching from " << answer.source();
  LOG_IF_ERROR(Annotate(AskPeer(answer.source()), "cannot fetch from " + answer.source()));
  return absl::OkStatus();
}

absl::Status BlockFetcher::AskPeer(const std::string& address) {
  ASSIGN_OR_RETURN(PeerChannel peer, PeerChannel::Dial(address, plan_.peer_key()));
  Digests wanted;
  wanted.mutable_digests()->Add(missing_.begin(), missing_.end());
  RETURN_IF_ERROR(peer.Send(wanted.SerializeAsString()));
  peer_ = std::move(peer);
  return absl::OkStatus();
}

absl::StatusOr<std::string> BlockFetcher::Get(const std::string& digest, bool needed) {
  if (missing_.empty() || missing_.front() != digest) {
    if (!needed) return "";
    absl::StatusOr<std::string> cached = cache_.Read(digest);
    LOG_IF_ERROR(Annotate(cached.status(), "fetching a cached block again"));
    return cached.ok() ? std::move(cached) : FromLauncher(digest);
  }
  ReportProgress();
  missing_.pop_front();
  if (peer_) {
    absl::StatusOr<std::string> bytes = FromPeer(digest);
    if (bytes.ok()) return bytes;
    LOG(WARNING) << "fetching the rest from the launcher: " << bytes.status().message();
    peer_.reset();
  }
  return FromLauncher(digest);
}

absl::StatusOr<std::string> BlockFetcher::FromPeer(const std::string& digest) {
  ASSIGN_OR_RETURN(const std::string compressed, peer_->Receive());
  return Keep(digest, compressed);
}

absl::StatusOr<std::string> BlockFetcher::FromLauncher(const std::string& digest) {
  CodeMessage message;
  const auto request = [&](const std::string& one) {
    if (arrived_.contains(one) || std::ranges::count(requested_, one) > 0) return;
    requested_.push_back(one);
    message.mutable_wanted()->add_digests(one);
  };
  request(digest);
  for (size_t i = 0; !peer_ && i < std::min(missing_.size(), kBlocksInFlight); ++i) {
    request(missing_[i]);
  }
  if (message.has_wanted()) launcher_.Send(std::move(message));
  while (!arrived_.contains(digest)) {
    ASSIGN_OR_RETURN(CodeMessage answer, launcher_.Await(CodeMessage::kBlock));
    if (answer.block().empty()) {
      return absl::DataLossError(
          "the launcher cannot read the snapshot in its state directory; run the job again with "
          "--sync");
    }
    arrived_[requested_.front()] = std::move(*answer.mutable_block());
    requested_.pop_front();
  }
  return Keep(digest, arrived_.extract(digest).mapped());
}

absl::StatusOr<std::string> BlockFetcher::Keep(const std::string& digest,
                                               const std::string& compressed) {
  ASSIGN_OR_RETURN(std::string bytes, DecompressBlock(compressed, digest));
  RETURN_IF_ERROR(cache_.Write(digest, compressed));
  server_.OnBlockCached(digest);
  return bytes;
}

void BlockFetcher::ReportProgress() {
  if (MonotonicNow() - reported_at_ < kProgressInterval) return;
  reported_at_ = MonotonicNow();
  CodeMessage message;
  const size_t fetched = missing_at_start_ - missing_.size();
  message.set_percent_done(static_cast<int>(100 * fetched / missing_at_start_));
  launcher_.Send(std::move(message));
}

}  // namespace muster
