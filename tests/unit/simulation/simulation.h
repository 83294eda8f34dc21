// A seeded world in which the real agent core works with the real server core. Only the keepers,
// the disk, the network and the launcher are simulated. One seed decides the job and every fault.
#pragma once

#include <cstdint>
#include <string>

#include "muster/v1/job.pb.h"

namespace muster::sim {

struct Outcome {
  // The first rule that was broken, or empty.
  std::string violation;
  // It is empty if no server was left to give one.
  v1::Verdict verdict;
  bool embedded_server = false;
};

Outcome Simulate(uint64_t seed);

}  // namespace muster::sim
