// Clocks, results and child processes, for every mode.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "glog/logging.h"

namespace muster::bench {

inline void Must(const absl::Status& status) { CHECK(status.ok()) << status; }

template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

// On a clock that all processes share.
double MonotonicSeconds();
// This process's own, over all its threads.
double CpuSeconds();
double PeakResidentBytes();

// Times each of `count` calls, after a tenth as many to warm up.
double MedianSeconds(int count, const std::function<void()>& call);

void PrintFigures(const std::map<std::string, double>& figures);

// Runs `body` in a child that dies with this process. If the child ends first,
// this process fails. Call it before gRPC starts.
void ForkHelper(const std::function<void()>& body);

}  // namespace muster::bench
