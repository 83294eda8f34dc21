// Jobs and servers in Prometheus's text format. docs/dashboard.md lists the metrics.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "muster/v1/job.pb.h"

namespace muster {

// Adds up how far some figures of many sources have grown. A total never falls, whether a source is
// removed or forgets some of its past, since Prometheus would take that for a reset and count the
// whole total again.
class GrowthCounter {
 public:
  // Every source has the same number of figures. With `is_past`, the totals stay as they are.
  void Observe(const std::string& source, const std::vector<double>& figures, bool is_past);
  // Forgets the sources that have not been observed for long.
  void DropOldSources();
  // It is 0 before the first Observe().
  double total(size_t figure) const { return figure < totals_.size() ? totals_[figure] : 0; }

 private:
  struct Source {
    std::vector<double> highest;
    absl::Time observed_at;
  };
  absl::flat_hash_map<std::string, Source> sources_;
  std::vector<double> totals_;
};

// The counters start from 0 at the first Format(). No label holds anything of a user's, so the
// number of series is fixed. Not thread-safe.
class Metrics {
 public:
  // The statuses may be brief.
  std::string Format(const std::vector<v1::JobStatus>& jobs,
                     const std::vector<v1::ServerStats>& servers);
  // Returns what is left to say when the jobs cannot be listed.
  std::string FormatUnreachable() const;

 private:
  void ObserveLatencies(const v1::ServerStats& server);
  std::string FormatCounters() const;
  std::string FormatLatencies() const;

  bool started_ = false;
  GrowthCounter jobs_;
  // These are the first server's. A server with other bounds is left out of the histograms.
  std::vector<double> bucket_bounds_s_;
  // By method, the figures are the buckets and then the total time.
  std::map<std::string, GrowthCounter> latencies_;
};

}  // namespace muster
