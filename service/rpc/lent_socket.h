// TCP connections that gRPC owns, and that the server must still be able to look at and to end.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "base/address.h"
#include "base/file.h"
#include "base/mutex.h"

namespace muster {

// A socket that its owner may close at any time. Then these methods do nothing.
class LentSocket {
 public:
  LentSocket() = default;
  explicit LentSocket(int fd);

  // Ends the connection, so that its owner closes it.
  void ShutDown() const;
  // Returns how many bytes the peer has sent or acknowledged so far, or 0.
  int64_t BytesMoved() const;
  // Returns whether the kernel holds bytes that the peer has not taken.
  bool HasUnsentBytes() const;

 private:
  // Returns a copy of the descriptor, which is not valid if the socket has been closed.
  Fd Borrow() const;

  int fd_ = -1;
  // This tells whether the descriptor's number has been used again.
  ino_t inode_ = 0;
};

// Finds a TCP connection by its peer. It has at most one entry for each descriptor. Thread-safe.
class SocketsByPeer {
 public:
  // Ignores a socket that is not TCP.
  void Add(int fd);
  // Returns a socket that does nothing if there is none.
  LentSocket Find(const HostPort& peer) const;

 private:
  struct Entry {
    int fd = -1;
    LentSocket socket;
  };

  mutable Mutex mutex_;
  absl::flat_hash_map<std::string, Entry> by_peer_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<int, std::string> peer_by_fd_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace muster
