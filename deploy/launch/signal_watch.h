#pragma once

#include <functional>
#include <vector>

#include "base/file.h"
#include "deploy/launch/event_loop.h"

namespace muster {

// Blocks signals for good, in this thread and those that it starts later.
void BlockSignals(const std::vector<int>& signals);

// Blocks signals, and passes them to a callback on the loop. Make it before any
// thread, or block them first.
class SignalWatch {
 public:
  SignalWatch(EventLoop& loop, const std::vector<int>& signals,
              std::function<void(int signal)> on_signal);

 private:
  Fd fd_;
  EventLoop::Subscription readable_;
};

}  // namespace muster
