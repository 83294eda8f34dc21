#include "deploy/code/transfer/block_server.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <utility>

#include "base/diagnostics.h"
#include "base/socket.h"
#include "base/status.h"
#include "deploy/code/code.pb.h"
#include "deploy/code/transfer/peer_channel.h"

namespace muster {

absl::StatusOr<int> BlockServer::Start(absl::flat_hash_set<std::string> coming) {
  const MutexLock lock(mutex_);
  coming_ = std::move(coming);
  ASSIGN_OR_RETURN(listener_, Listen(BindEveryAddress(0, /*reuse_address=*/false)));
  fcntl(listener_.get(), F_SETFL, 0);
  for (WorkQueue& thread : threads_) {
    thread.Post([this, listener = listener_.get()] { AcceptPeers(listener); });
  }
  return SocketAddress::Of(listener_).ToHostPort().port;
}

void BlockServer::OnBlockCached(const std::string& digest) {
  const MutexLock lock(mutex_);
  coming_.erase(digest);
  changed_.NotifyAll();
}

void BlockServer::Stop() {
  const MutexLock lock(mutex_);
  // This frees the port, and makes each accept() fail.
  if (listener_.valid()) shutdown(listener_.get(), SHUT_RDWR);
  coming_.clear();
  changed_.NotifyAll();
}

void BlockServer::AcceptPeers(int listener) {
  while (true) {
    Fd socket(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket.valid() && errno != ECONNABORTED && errno != EINTR) return;
    if (socket.valid()) LOG_IF_ERROR(Annotate(Serve(std::move(socket)), "serving blocks"));
  }
}

absl::Status BlockServer::Serve(Fd socket) {
  ASSIGN_OR_RETURN(PeerChannel peer, PeerChannel::Accept(std::move(socket), key_));
  ASSIGN_OR_RETURN(const std::string request, peer.Receive());
  Digests wanted;
  if (!wanted.ParseFromString(request)) return absl::DataLossError("the request is damaged");
  for (const std::string& digest : wanted.digests()) {
    {
      const MutexLock lock(mutex_);
      while (coming_.contains(digest)) changed_.Wait(mutex_);
    }
    ASSIGN_OR_RETURN(const std::string compressed, cache_.ReadCompressed(digest));
    RETURN_IF_ERROR(peer.Send(compressed));
  }
  return absl::OkStatus();
}

}  // namespace muster
