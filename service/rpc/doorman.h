#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "base/address.h"
#include "service/rpc/listener.h"

namespace muster {

// Accepts connections on a thread of its own, so that strangers cannot use up
// the process's descriptors. It leaves a reserve for the server's files, and
// while only that is left, newcomers wait in the kernel's queue. A TCP
// connection that shows no secret is closed after kUnprovenConnectionMs, or
// much sooner if others wait.
class Doorman {
 public:
  // Takes over `connection`.
  using Admit = std::function<void(const Listener& listener, Fd connection)>;

  // Fails if the hard limit on open files leaves no room for any connection.
  static absl::Status CheckLimit();

  // Raises the soft limit on open files. The listeners must outlive this.
  Doorman(const std::vector<Listener>& listeners, Admit admit,
          std::function<void(const std::string&)> warn);
  // From here on, connections are refused.
  ~Doorman();

  // The connection from `peer` has shown a valid secret. Thread-safe.
  void Prove(const HostPort& peer);

 private:
  using Clock = std::chrono::steady_clock;
  struct Guest {
    std::string peer;
    Clock::time_point arrived;
    // gRPC may have closed it, and the number may have been used again.
    int fd = -1;
    ino_t inode = 0;
    bool proven = false;
  };

  void Run();
  bool HasRoom(const Listener& listener) const;
  // Returns false if there is no room for a connection that waits.
  bool Accept(const Listener& listener);
  // Forgets the guests that are older than `age`, and closes the unproven ones.
  // Returns whether any guests are left.
  bool Shed(Clock::duration age);
  void ComplainIfFull(bool crowded, bool has_guests);

  const std::vector<Listener>& listeners_;
  const Admit admit_;
  const std::function<void(const std::string&)> warn_;
  const int limit_;
  std::atomic<bool> closing_ = false;
  int full_rounds_ = 0;
  bool complained_ = false;

  std::mutex mutex_;
  // Oldest first.
  std::deque<Guest> guests_;
  absl::flat_hash_map<std::string, Guest*> by_peer_;

  std::thread thread_;
};

}  // namespace muster
