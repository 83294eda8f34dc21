#include "service/rpc/call_latencies.h"

#include <algorithm>
#include <array>

#include "base/random_id.h"

namespace muster {
namespace {

constexpr std::array kLatencyBoundsSeconds = {0.0005, 0.002, 0.01, 0.05, 0.25, 1.0, 5.0, 30.0};

}  // namespace

void CallLatencies::Add(absl::string_view method, absl::Duration took) {
  v1::ServerStats::Latency& latency = by_method_[method];
  latency.mutable_buckets()->Resize(kLatencyBoundsSeconds.size() + 1, 0);
  const double seconds = absl::ToDoubleSeconds(took);
  const auto bound = std::ranges::lower_bound(kLatencyBoundsSeconds, seconds);
  ++latency.mutable_buckets()->at(static_cast<int>(bound - kLatencyBoundsSeconds.begin()));
  latency.set_total_s(latency.total_s() + seconds);
}

v1::ServerStats CallLatencies::Stats() {
  if (instance_.empty()) instance_ = RandomId();
  v1::ServerStats stats;
  stats.set_instance(instance_);
  for (const double bound : kLatencyBoundsSeconds) stats.add_bucket_bounds_s(bound);
  for (const auto& [method, latency] : by_method_) {
    v1::ServerStats::Latency& listed = *stats.add_latencies();
    listed = latency;
    listed.set_method(std::string(method));
  }
  return stats;
}

}  // namespace muster
