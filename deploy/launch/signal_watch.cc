#include "deploy/launch/signal_watch.h"

#include <utility>

namespace muster {

SignalWatch::SignalWatch(EventLoop& loop, const std::vector<int>& signals,
                         std::function<void(int)> on_signal)
    : reader_(signals) {
  readable_ = loop.OnReadable(reader_.fd(), [this, on_signal = std::move(on_signal)] {
    for (const int signal : reader_.Take()) on_signal(signal);
  });
}

}  // namespace muster
