// MUSTER_SEEDS=N runs more seeds, and MUSTER_SEED=S starts from another.
#include "tests/unit/simulation/simulation.h"

#include <array>
#include <cstdlib>
#include <iostream>
#include <map>

#include "glog/logging.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace muster::sim {
namespace {

uint64_t Setting(const char* name, uint64_t otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoull(value) : otherwise;
}

uint64_t seed = 0;

Scenario ScenarioOfSeed() {
  using enum Scenario;
  constexpr std::array kMix = {kChaos,    kChaos,        kChaos,        kChaos,
                               kChaos,    kChaos,        kChaos,        kDelays,
                               kDelays,   kPartitions,   kPartitions,   kPartitions,
                               kCutCable, kShortOutages, kServerCutOff, kPauses};
  return kMix.at(seed % kMix.size());
}

// A core that finds its own state broken ends the process.
__attribute__((noreturn)) void NameSeedAndAbort() {
  std::cerr << "to repeat it: MUSTER_SEED=" << seed << " MUSTER_SEEDS=1\n";
  std::abort();
}

TEST(Simulation, IsSafeUnderFaultsAndEndsOnceTheyStop) {
  google::InstallFailureFunction(NameSeedAndAbort);
  const uint64_t first = Setting("MUSTER_SEED", 1);
  const uint64_t seeds = Setting("MUSTER_SEEDS", 2000);
  std::map<std::string, uint64_t> endings;
  for (seed = first; seed < first + seeds; ++seed) {
    const Outcome outcome = Simulate(seed, ScenarioOfSeed());
    ASSERT_TRUE(outcome.violation.empty())
        << outcome.violation << "\nto repeat it: MUSTER_SEED=" << seed << " MUSTER_SEEDS=1";
    const v1::Verdict& verdict = outcome.verdict;
    if (verdict.result() == v1::Verdict::SUCCEEDED) {
      ++endings[verdict.attempt() == 0 ? "succeeded" : "succeeded in a later attempt"];
    } else if (verdict.result() == v1::Verdict::RESULT_UNSPECIFIED) {
      ++endings["had no verdict"];
    } else {
      ++endings[v1::Verdict::Cause_Name(verdict.cause())];
    }
    endings["of all these had an embedded server"] += outcome.embedded_server ? 1 : 0;
  }
  for (const auto& [ending, count] : endings) std::cout << count << " " << ending << "\n";
  if (seeds < 1000) return;
  // A simulation whose jobs all end in one way would show little.
  for (const char* ending :
       {"succeeded", "succeeded in a later attempt", "TASK_FAILED", "HOST_LOST"}) {
    EXPECT_GT(endings[ending], seeds / 100) << ending;
  }
}

TEST(Simulation, NoticesABrokenFence) {
  for (const Sabotage sabotage :
       {Sabotage::kKeepersDoNotFreeze, Sabotage::kWitnessesGoOnAnswering}) {
    std::string violation;
    for (seed = 1; seed <= 500 && violation.empty(); ++seed) {
      violation = Simulate(seed, Scenario::kPartitions, sabotage).violation;
    }
    EXPECT_THAT(violation, testing::AnyOf(testing::StartsWith("never two live attempts"),
                                          testing::StartsWith("the server assigns a slot only")));
  }
}

}  // namespace
}  // namespace muster::sim
