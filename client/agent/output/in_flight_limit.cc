#include "client/agent/output/in_flight_limit.h"

#include <algorithm>

namespace muster {
namespace {

constexpr int64_t kLeastInFlight = 2 * kKiB;
// Up to here the limit doubles. Beyond it, it grows in steps, and only while answers are prompt.
constexpr int64_t kUsualInFlight = 512 * kKiB;
constexpr int64_t kInFlightStep = 128 * kKiB;
constexpr absl::Duration kPromptAnswer = absl::Milliseconds(15);
constexpr int64_t kMostInFlight = kMaxUnacknowledgedLogBytes - kMaxChunkBytes;

}  // namespace

void InFlightLimit::Acknowledged(int64_t request_bytes, absl::Duration delay) {
  shortest_delay_ = std::min(shortest_delay_, delay);
  const absl::Duration queued = delay - shortest_delay_;
  if (queued > longest_queue_) {
    bytes_ = std::max(bytes_ / 2, kLeastInFlight);
  } else if (bytes_ >= kUsualInFlight) {
    bytes_ = std::clamp(delay < kPromptAnswer ? bytes_ + kInFlightStep : bytes_ / 2, kUsualInFlight,
                        kMostInFlight);
  } else if (queued < longest_queue_ / 2) {
    // A full request takes half of the limit. A small one proves nothing about the link.
    bytes_ = std::clamp(4 * request_bytes, bytes_, std::min(2 * bytes_, kUsualInFlight));
  }
}

}  // namespace muster
