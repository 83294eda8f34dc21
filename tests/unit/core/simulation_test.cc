// MUSTER_SEEDS=N runs more seeds, and MUSTER_SEED=S starts from another.
#include "tests/unit/core/simulation.h"

#include <cstdlib>
#include <iostream>

#include "gtest/gtest.h"

namespace muster::sim {
namespace {

uint64_t Setting(const char* name, uint64_t otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoull(value) : otherwise;
}

TEST(Simulation, IsSafeUnderFaultsAndEndsOnceTheyStop) {
  const uint64_t first = Setting("MUSTER_SEED", 1);
  const uint64_t seeds = Setting("MUSTER_SEEDS", 2000);
  std::map<std::string, uint64_t> endings;
  for (uint64_t seed = first; seed < first + seeds; ++seed) {
    const Outcome outcome = Simulate(seed);
    ASSERT_TRUE(outcome.violation.empty())
        << outcome.violation << "to repeat it: MUSTER_SEED=" << seed << " MUSTER_SEEDS=1";
    const v1::Verdict& verdict = outcome.verdict;
    ++endings[verdict.result() == v1::Verdict::SUCCEEDED
                  ? (verdict.attempt() == 0 ? "succeeded" : "succeeded in a later attempt")
                  : v1::Verdict::Cause_Name(verdict.cause())];
  }
  for (const auto& [ending, count] : endings) std::cout << count << " " << ending << "\n";
  if (seeds < 1000) return;
  // A simulation whose jobs all end in one way would show little.
  for (const char* ending :
       {"succeeded", "succeeded in a later attempt", "TASK_FAILED", "HOST_LOST"}) {
    EXPECT_GT(endings[ending], seeds / 100) << ending;
  }
}

}  // namespace
}  // namespace muster::sim
