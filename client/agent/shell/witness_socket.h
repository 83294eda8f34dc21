#pragma once

#include "base/event_loop.h"
#include "client/agent/plan.pb.h"
#include "client/agent/shell/core_access.h"

namespace muster {

// The UDP socket on which an agent pings its witnesses, and is pinged as one.
struct WitnessPort {
  // Binds a port of the plan's range. A job's only agent needs none. If none is free, takeover is
  // slower, and nothing else changes.
  static WitnessPort Open(const AgentPlan& plan);

  Fd socket;
  int port = 0;
};

// Carries datagrams between that socket and the core. It runs on the loop's thread.
class WitnessSocket {
 public:
  // `loop` and `port` must outlive it.
  WitnessSocket(EventLoop& loop, CoreAccess core, const WitnessPort& port);

  void Send(const Datagram& datagram);

 private:
  void Receive();

  const CoreAccess core_;
  const Fd& socket_;
  EventLoop::Subscription readable_;
};

}  // namespace muster
