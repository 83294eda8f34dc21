#pragma once

#include <map>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/clock.h"
#include "muster/v1/usage.pb.h"

namespace muster {

// Keeps a histogram of each method's calls. Only the call loop's thread may use it.
class CallLatencies {
 public:
  // Counts one call when it is destroyed. `method` must be a name from proto/methods.h.
  class Stopwatch {
   public:
    Stopwatch(CallLatencies& latencies, absl::string_view method)
        : latencies_(latencies), method_(method) {}
    Stopwatch(const Stopwatch&) = delete;
    Stopwatch& operator=(const Stopwatch&) = delete;
    ~Stopwatch() { latencies_.Add(method_, MonotonicNow() - began_); }

   private:
    CallLatencies& latencies_;
    const absl::string_view method_;
    const absl::Time began_ = MonotonicNow();
  };

  // Returns the histograms, and an `instance` that names them. The rest is left unset.
  v1::ServerStats Stats();

 private:
  void Add(absl::string_view method, absl::Duration took);

  // It is chosen by the first Stats().
  std::string instance_;
  std::map<absl::string_view, v1::ServerStats::Latency> by_method_;
};

}  // namespace muster
