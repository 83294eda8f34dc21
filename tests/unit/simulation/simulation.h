// A seeded world in which the real agent core works with the real server core. Only the keepers,
// the disk, the network and the launcher are simulated. One seed decides the job and every fault.
#pragma once

#include <cstdint>
#include <string>

#include "muster/v1/job.pb.h"

namespace muster::sim {

enum class Scenario {
  // Any fault, at any time.
  kChaos,
  // Long outages and pauses in a job that has restarts and spares. They may be one-way, or part
  // groups of hosts from the others, or only from the server.
  kPartitions,
  // One host is cut off for good, and a spare must take over soon after the heartbeat time-out.
  kCutCable,
  // In this scenario and those below, no host may be lost. Here there are bursts of short faults.
  kDelays,
  // Hosts are cut off for up to nine tenths of the heartbeat time-out.
  kShortOutages,
  // The server is cut off from all hosts for most of the window, and no task may be frozen.
  kServerCutOff,
  // All processes are paused for up to several windows, or the server alone for most of one.
  kPauses,
};

// These break the fence, to show that the simulation would notice.
enum class Sabotage { kNone, kKeepersDoNotFreeze, kWitnessesGoOnAnswering };

struct Outcome {
  // The first rule that was broken, or empty.
  std::string violation;
  // It is empty if no server was left to give one.
  v1::Verdict verdict;
  bool embedded_server = false;
};

Outcome Simulate(uint64_t seed, Scenario scenario, Sabotage sabotage = Sabotage::kNone);

}  // namespace muster::sim
