#include "client/agent/core/redialer.h"

#include <algorithm>

#include "glog/logging.h"

namespace muster {
namespace {

// This is a third of the heartbeat time-out.
constexpr int kOverdueHeartbeats = 4;
constexpr int kTriesPerHeartbeat = 5;
constexpr absl::Duration kShortestTryInterval = absl::Milliseconds(100);
constexpr absl::Duration kLongestRedialPause = absl::Seconds(30);

}  // namespace

void Redialer::Answered(absl::Duration heartbeat_interval) {
  if (overdue()) in_touch_since_ = context_.now;
  timeout_ = kOverdueHeartbeats * heartbeat_interval;
  try_interval_ = std::max(heartbeat_interval / kTriesPerHeartbeat, kShortestTryInterval);
  overdue_at_ = context_.now + timeout_;
  try_at_ = overdue_at_;
  redial_at_ = overdue_at_;
  redial_pause_ = timeout_;
}

void Redialer::PortReached() {
  if (!overdue()) return;
  try_at_ = context_.now + timeout_;
  if (context_.now < redial_at_) return;
  VLOG(1) << "the server's port answers, but the connection does not: making a new one";
  context_.effects.redial = true;
  redial_at_ = context_.now + redial_pause_;
  redial_pause_ = std::min(2 * redial_pause_, kLongestRedialPause);
}

void Redialer::Advance() {
  if (context_.now < try_at_) return;
  // After a pause of the agent itself, the old connection gets a moment to answer.
  context_.effects.try_server_port = context_.now - try_at_ <= timeout_;
  try_at_ = context_.now + try_interval_;
}

}  // namespace muster
