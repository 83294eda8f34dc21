#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "base/address.h"
#include "base/event_loop.h"
#include "base/work_queue.h"
#include "service/rpc/lent_socket.h"
#include "service/rpc/listener.h"

namespace muster {

// Accepts connections on a thread of its own, and keeps those that have no ticket from using up the
// process's descriptors.
//
// It leaves a reserve of descriptors for the server's files. While only the reserve is free, new
// connections wait in the kernel's queue. A TCP connection that shows no secret is closed after
// kAuthenticationTimeout, or much sooner if others wait.
class Acceptor {
 public:
  using OnConnection = std::function<void(const Listener& listener, Fd connection)>;

  // Fails if the hard limit on open files leaves no room for any connection.
  static absl::Status CheckDescriptorLimit();

  // Raises the soft limit on open files, and starts to accept. The listeners must outlive this
  // object. Both callbacks are made on its thread.
  Acceptor(const std::vector<Listener>& listeners, OnConnection on_connection,
           std::function<void(const std::string&)> warn);
  // From here on, connections are refused.
  ~Acceptor();

  // Lets the connection from `peer` stay, because it has shown a valid secret. Thread-safe.
  void MarkAuthenticated(const HostPort& peer);
  // Makes `socket` take the place of that listener's, under the same descriptor. Thread-safe.
  void Replace(size_t listener, Fd socket);

 private:
  // A TCP connection whose time to authenticate has not run out.
  struct PendingConnection {
    std::string peer;
    absl::Time accepted_at;
    LentSocket socket;
    bool authenticated = false;
  };

  void Watch(size_t listener);
  // Returns false if there is no descriptor for the connection that waits.
  bool Accept(const Listener& listener);
  void OnOutOfDescriptors(size_t listener);
  void ScheduleExpiry();
  // Forgets the pending connections that are older than `age`, and closes those that have not
  // authenticated. Returns whether any younger ones are left.
  bool Expire(absl::Duration age);

  const std::vector<Listener>& listeners_;
  const OnConnection on_connection_;
  const std::function<void(const std::string&)> warn_;
  const int descriptor_limit_;

  EventLoop loop_;
  // Each listener is either watched, or paused on a timer.
  std::vector<EventLoop::Subscription> watches_;
  EventLoop::Subscription expiry_;
  // How often in a row no descriptor was free, and no pending connection could be closed.
  int times_full_ = 0;
  bool warned_ = false;
  bool stopping_ = false;

  Mutex mutex_;
  // The oldest comes first.
  std::deque<PendingConnection> pending_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::string, PendingConnection*> unauthenticated_ ABSL_GUARDED_BY(mutex_);

  WorkQueue thread_;
};

}  // namespace muster
