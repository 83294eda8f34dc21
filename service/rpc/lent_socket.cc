#include "service/rpc/lent_socket.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>

#include "base/socket.h"

namespace muster {
namespace {

ino_t SocketInode(int fd) {
  struct stat info {};
  return fstat(fd, &info) == 0 && S_ISSOCK(info.st_mode) ? info.st_ino : 0;
}

}  // namespace

LentSocket::LentSocket(int fd) : fd_(fd), inode_(SocketInode(fd)) {}

// The number of a copy cannot be used again between the check and the use.
Fd LentSocket::Borrow() const {
  if (inode_ == 0 || SocketInode(fd_) != inode_) return {};
  Fd copy(fcntl(fd_, F_DUPFD_CLOEXEC, 0));
  return SocketInode(copy.get()) == inode_ ? std::move(copy) : Fd();
}

void LentSocket::ShutDown() const {
  if (const Fd socket = Borrow(); socket.valid()) shutdown(socket.get(), SHUT_RDWR);
}

int64_t LentSocket::BytesMoved() const {
  // These are the places of tcpi_bytes_acked and tcpi_bytes_received in the kernel's tcp_info.
  // glibc's version of that struct ends before them.
  constexpr size_t kAcknowledged = 15;
  constexpr size_t kReceived = 16;
  std::array<int64_t, kReceived + 1> info{};
  socklen_t size = sizeof info;
  if (getsockopt(Borrow().get(), IPPROTO_TCP, TCP_INFO, info.data(), &size) != 0) return 0;
  return info[kAcknowledged] + info[kReceived];
}

bool LentSocket::HasUnsentBytes() const {
  int bytes = 0;
  return ioctl(Borrow().get(), SIOCOUTQ, &bytes) == 0 && bytes > 0;
}

void SocketsByPeer::Add(int fd) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  if (getpeername(fd, address, &size) != 0 || storage.ss_family == AF_UNIX) return;
  const HostPort from = SocketAddress(address, size).ToHostPort();
  const std::string peer = JoinHostPort(from.host, from.port);
  const MutexLock lock(mutex_);
  std::string& last_peer = peer_by_fd_[fd];
  const auto closed = by_peer_.find(last_peer);
  if (closed != by_peer_.end() && closed->second.fd == fd) by_peer_.erase(closed);
  last_peer = peer;
  by_peer_[peer] = {fd, LentSocket(fd)};
}

LentSocket SocketsByPeer::Find(const HostPort& peer) const {
  const MutexLock lock(mutex_);
  const auto found = by_peer_.find(JoinHostPort(peer.host, peer.port));
  return found == by_peer_.end() ? LentSocket() : found->second.socket;
}

}  // namespace muster
