#pragma once

#include <functional>
#include <vector>

#include "base/signal_reader.h"
#include "deploy/launch/event_loop.h"

namespace muster {

// Blocks signals, and passes them to a callback on the loop. Make it before any
// thread, or block them first.
class SignalWatch {
 public:
  SignalWatch(EventLoop& loop, const std::vector<int>& signals,
              std::function<void(int signal)> on_signal);

 private:
  const SignalReader reader_;
  EventLoop::Subscription readable_;
};

}  // namespace muster
