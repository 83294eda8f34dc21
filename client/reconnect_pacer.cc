#include "client/reconnect_pacer.h"

#include <algorithm>

#include "base/clock.h"

namespace muster {
namespace {

// A server takes about this long to accept and register one host.
constexpr absl::Duration kTimePerHost = absl::Milliseconds(1);
// This is at most a quarter of the time for which a restarted server awaits its hosts.
constexpr int kLongestSpreadInHeartbeats = 3;

}  // namespace

void ReconnectPacer::StreamOpened() { opened_at_ = MonotonicNow(); }

void ReconnectPacer::OrderReceived(const v1::AgentOrder& order) {
  if (order.has_registered()) heartbeat_interval_ = absl::Seconds(order.registered().heartbeat_s());
  if (const int hosts = order.wanted().placement().num_nodes(); hosts > 0) {
    connection_.SpreadReconnects(
        std::min(hosts * kTimePerHost, kLongestSpreadInHeartbeats * heartbeat_interval_));
  }
}

absl::Duration ReconnectPacer::NextPause() {
  if (MonotonicNow() - opened_at_ > Backoff::kLongest) backoff_.Reset();
  return std::max(backoff_.Next(), connection_.TimeUntilReconnect());
}

}  // namespace muster
