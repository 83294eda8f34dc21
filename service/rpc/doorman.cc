#include "service/rpc/doorman.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>

#include "absl/strings/str_cat.h"
#include "proto/channel.h"

namespace muster {
namespace {

constexpr int kReservedDescriptors = 64;
// Below this, gRPC and the server's own files take every descriptor.
constexpr rlim_t kLeastDescriptors = 24;
// Time for a handshake and a first call. A client that needs more tries again.
constexpr std::chrono::milliseconds kStayWhenCrowded(500);
constexpr std::chrono::milliseconds kCrowdedPause(20);
constexpr int kFullRoundsBeforeComplaint = 50;
constexpr int kShedEveryMs = 1000;
// A Unix socket's buffer does not grow by itself. A response of output that does
// not fit is written in parts, which gRPC passes between threads.
constexpr int kLocalSendBytes = 1 << 20;

int RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int>(std::min<rlim_t>(limit.rlim_cur, INT_MAX));
}

ino_t SocketInode(int fd) {
  struct stat info {};
  return fstat(fd, &info) == 0 && S_ISSOCK(info.st_mode) ? info.st_ino : 0;
}

// gRPC then sees the end of the connection, and closes it. Working on a copy
// keeps the number from changing hands between the check and the shutdown.
void HangUp(int fd, ino_t inode) {
  if (SocketInode(fd) != inode) return;
  const Fd copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (SocketInode(copy.get()) == inode) shutdown(copy.get(), SHUT_RDWR);
}

}  // namespace

absl::Status Doorman::CheckLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_max >= kLeastDescriptors) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("the limit on open files is ", limit.rlim_max,
                                                   "; raise it to ", 2 * kReservedDescriptors,
                                                   " or more with 'ulimit -n'"));
}

Doorman::Doorman(const std::vector<Listener>& listeners, Admit admit,
                 std::function<void(const std::string&)> warn)
    : listeners_(listeners),
      admit_(std::move(admit)),
      warn_(std::move(warn)),
      limit_(RaiseDescriptorLimit()),
      thread_(&Doorman::Run, this) {}

Doorman::~Doorman() {
  closing_ = true;
  // This also wakes the thread.
  for (const Listener& listener : listeners_) shutdown(listener.fd.get(), SHUT_RDWR);
  thread_.join();
}

void Doorman::Prove(const HostPort& peer) {
  const std::lock_guard lock(mutex_);
  const auto guest = by_peer_.extract(JoinHostPort(peer.host, peer.port));
  if (guest) guest.mapped()->proven = true;
}

void Doorman::Run() {
  std::vector<pollfd> doors;
  doors.reserve(listeners_.size());
  for (const Listener& listener : listeners_) doors.push_back({listener.fd.get(), POLLIN, 0});
  bool has_guests = false;
  while (true) {
    poll(doors.data(), doors.size(), has_guests ? kShedEveryMs : -1);
    if (closing_) return;
    bool crowded = false;
    for (size_t i = 0; i < doors.size(); ++i) {
      if (doors[i].revents != 0 && !Accept(listeners_[i])) crowded = true;
    }
    has_guests =
        Shed(crowded ? kStayWhenCrowded : std::chrono::milliseconds(kUnprovenConnectionMs));
    ComplainIfFull(crowded, has_guests);
    if (crowded) std::this_thread::sleep_for(kCrowdedPause);
  }
}

// The kernel hands out the lowest free number, so those above the ceiling stay
// free. The owner's own socket may take half of the reserve.
bool Doorman::HasRoom(const Listener& listener) const {
  const int reserve = std::min(kReservedDescriptors, limit_ / 4) / (listener.port == 0 ? 2 : 1);
  const Fd next(fcntl(listener.fd.get(), F_DUPFD_CLOEXEC, 0));
  return next.valid() && next.get() < limit_ - reserve;
}

bool Doorman::Accept(const Listener& listener) {
  if (!HasRoom(listener)) return false;
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  Fd connection(accept4(listener.fd.get(), address, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!connection.valid()) return errno == EAGAIN || errno == ECONNABORTED;
  if (listener.port != 0) {
    const int on = 1;
    setsockopt(connection.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    const HostPort peer = SocketAddress(address, sizeof(sockaddr_in6)).ToHostPort();
    const std::lock_guard lock(mutex_);
    Guest& guest = guests_.emplace_back(Guest{JoinHostPort(peer.host, peer.port), Clock::now(),
                                              connection.get(), SocketInode(connection.get())});
    by_peer_[guest.peer] = &guest;
  } else {
    setsockopt(connection.get(), SOL_SOCKET, SO_SNDBUF, &kLocalSendBytes, sizeof kLocalSendBytes);
  }
  admit_(listener, std::move(connection));
  return true;
}

bool Doorman::Shed(Clock::duration age) {
  const Clock::time_point cutoff = Clock::now() - age;
  const std::lock_guard lock(mutex_);
  for (; !guests_.empty() && guests_.front().arrived <= cutoff; guests_.pop_front()) {
    const Guest& guest = guests_.front();
    if (guest.proven) continue;
    HangUp(guest.fd, guest.inode);
    const auto entry = by_peer_.find(guest.peer);
    if (entry != by_peer_.end() && entry->second == &guest) by_peer_.erase(entry);
  }
  return !guests_.empty();
}

// With no stranger left to shed, the descriptors are all in honest use.
void Doorman::ComplainIfFull(bool crowded, bool has_guests) {
  full_rounds_ = crowded && !has_guests ? full_rounds_ + 1 : 0;
  if (complained_ || full_rounds_ < kFullRoundsBeforeComplaint) return;
  complained_ = true;
  warn_(absl::StrCat("connections wait because the server may open only ", limit_,
                     " files; it needs one for each host and client, and ",
                     2 * kReservedDescriptors, " more: raise 'ulimit -Hn'"));
}

}  // namespace muster
