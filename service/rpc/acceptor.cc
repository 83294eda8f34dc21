#include "service/rpc/acceptor.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "absl/strings/str_cat.h"
#include "base/diagnostics.h"
#include "base/process.h"
#include "base/socket.h"

namespace muster {
namespace {

constexpr int kReservedDescriptors = 64;
// Below this limit, gRPC and the server's own files take every descriptor.
constexpr rlim_t kMinDescriptors = 28;
constexpr absl::Duration kAuthenticationTimeout = absl::Seconds(30);
// This is enough for a handshake and a first call. A client that needs more tries again.
constexpr absl::Duration kAuthenticationTimeoutWhenFull = absl::Milliseconds(500);
constexpr absl::Duration kPauseWhenFull = absl::Milliseconds(20);
constexpr int kTimesFullBeforeWarning = 50;
// A Unix socket's buffer does not grow by itself. A response of output that does not fit is written
// in parts, which gRPC passes between threads.
constexpr int kUnixSendBufferBytes = 1 << 20;

}  // namespace

absl::Status Acceptor::CheckDescriptorLimit() {
  const rlim_t limit = OpenFileLimit().rlim_max;
  if (limit >= kMinDescriptors) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("the limit on open files is ", limit,
                                                   "; raise it to ", 2 * kReservedDescriptors,
                                                   " or more with 'ulimit -n'"));
}

Acceptor::Acceptor(const std::vector<Listener>& listeners, OnConnection on_connection,
                   std::function<void(const std::string&)> warn)
    : listeners_(listeners),
      on_connection_(std::move(on_connection)),
      warn_(std::move(warn)),
      descriptor_limit_(RaiseOpenFileLimit()),
      watches_(listeners.size()) {
  for (size_t listener = 0; listener < listeners_.size(); ++listener) Watch(listener);
  thread_.Post([this] { loop_.RunUntil([this] { return stopping_; }); });
}

Acceptor::~Acceptor() {
  loop_.Post([this] { stopping_ = true; });
  thread_.Drain();
  // Closing would not be enough if a forked child still held the socket.
  for (const Listener& listener : listeners_) shutdown(listener.fd.get(), SHUT_RDWR);
}

void Acceptor::MarkAuthenticated(const HostPort& peer) {
  const MutexLock lock(mutex_);
  const auto entry = unauthenticated_.extract(JoinHostPort(peer.host, peer.port));
  if (entry) entry.mapped()->authenticated = true;
}

void Acceptor::Replace(size_t listener, Fd socket) {
  loop_.Post([this, listener, socket = std::make_shared<Fd>(std::move(socket))] {
    watches_[listener] = {};
    PCHECK(dup3(socket->get(), listeners_[listener].fd.get(), O_CLOEXEC) >= 0);
    Watch(listener);
  });
}

void Acceptor::Watch(size_t listener) {
  watches_[listener] = loop_.OnReadable(listeners_[listener].fd.get(), [this, listener] {
    if (Accept(listeners_[listener])) {
      times_full_ = 0;
    } else {
      OnOutOfDescriptors(listener);
    }
  });
}

bool Acceptor::Accept(const Listener& listener) {
  // The kernel hands out the lowest free number, so the reserve is the highest numbers. The Unix
  // socket, which only the server's owner can reach, may take half of it.
  const int reserve =
      std::min(kReservedDescriptors, descriptor_limit_ / 4) / (listener.is_tcp() ? 1 : 2);
  const int lowest_free = Fd(fcntl(listener.fd.get(), F_DUPFD_CLOEXEC, 0)).get();
  if (lowest_free < 0 || lowest_free >= descriptor_limit_ - reserve) return false;

  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  Fd connection(accept4(listener.fd.get(), address, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!connection.valid()) return errno == EAGAIN || errno == ECONNABORTED;
  if (listener.is_tcp()) {
    SetSocketOption(connection, IPPROTO_TCP, TCP_NODELAY, 1);
    const HostPort from = SocketAddress(address, size).ToHostPort();
    const std::string peer = JoinHostPort(from.host, from.port);
    VLOG(1) << "accepted a connection from " << peer;
    if (!expiry_.active()) ScheduleExpiry();
    const MutexLock lock(mutex_);
    pending_.push_back({peer, MonotonicNow(), LentSocket(connection.get())});
    unauthenticated_[peer] = &pending_.back();
  } else {
    if (listener.path.empty() && !PeerIsOwnUser(connection)) return true;
    SetSocketOption(connection, SOL_SOCKET, SO_SNDBUF, kUnixSendBufferBytes);
  }
  on_connection_(listener, std::move(connection));
  return true;
}

void Acceptor::OnOutOfDescriptors(size_t listener) {
  watches_[listener] = loop_.After(kPauseWhenFull, [this, listener] { Watch(listener); });
  // Once no connection is pending, those that hold the descriptors all have tickets.
  times_full_ = Expire(kAuthenticationTimeoutWhenFull) ? 0 : times_full_ + 1;
  if (warned_ || times_full_ < kTimesFullBeforeWarning) return;
  warned_ = true;
  warn_(absl::StrCat("connections wait because the server may open only ", descriptor_limit_,
                     " files; it needs one for each host and client, and ",
                     2 * kReservedDescriptors, " more: raise 'ulimit -Hn'"));
}

void Acceptor::ScheduleExpiry() {
  expiry_ = loop_.After(absl::Seconds(1), [this] {
    if (Expire(kAuthenticationTimeout)) ScheduleExpiry();
  });
}

bool Acceptor::Expire(absl::Duration age) {
  const absl::Time cutoff = MonotonicNow() - age;
  const MutexLock lock(mutex_);
  for (; !pending_.empty() && pending_.front().accepted_at <= cutoff; pending_.pop_front()) {
    const PendingConnection& connection = pending_.front();
    if (connection.authenticated) continue;
    VLOG(1) << "the connection from " << connection.peer << " showed no secret within " << age;
    connection.socket.ShutDown();
    // A later connection may have come from the same port.
    const auto entry = unauthenticated_.find(connection.peer);
    if (entry != unauthenticated_.end() && entry->second == &connection) {
      unauthenticated_.erase(entry);
    }
  }
  return !pending_.empty();
}

}  // namespace muster
