#pragma once

#include <deque>
#include <optional>
#include <string>
#include <utility>

#include "base/event_loop.h"
#include "base/socket.h"
#include "client/agent/shell/core_access.h"

namespace muster {

// The server's TCP port, as the kernel sees it and not gRPC. It does for the core what Redialer
// describes. Call its methods on the loop's thread; none blocks.
class ServerPort {
 public:
  // `loop` must outlive it.
  ServerPort(EventLoop& loop, CoreAccess core) : loop_(loop), core_(std::move(core)) {}

  // `ip` is that of the host in the ticket's `address`. An empty one is ignored. Until there is
  // one, as for a server on a Unix socket, the other methods do nothing.
  void Locate(const std::string& ip, const std::string& address);
  // Begins a connection, and closes it again as soon as it is made.
  void Try();
  // Breaks all of this process's connections to the port, so that every call on them fails.
  void BreakConnections();

 private:
  struct Attempt {
    Fd socket;
    absl::Time began_at;
    EventLoop::Subscription writable;
  };

  EventLoop& loop_;
  const CoreAccess core_;
  std::optional<SocketAddress> address_;
  std::deque<Attempt> tries_;
};

}  // namespace muster
