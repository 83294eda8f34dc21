#include "client/agent/output/in_flight_limit.h"

#include "gtest/gtest.h"

namespace muster {
namespace {

// Keeps a link full for a while, and returns how long the limit's bytes then take to cross it.
absl::Duration SettledQueue(InFlightLimit& limit, double bytes_per_second) {
  const auto queue = [&] { return absl::Seconds(limit.bytes()) / bytes_per_second; };
  for (int i = 0; i < 100; ++i) {
    limit.Acknowledged(limit.bytes() / 2, absl::Milliseconds(1) + queue());
  }
  return queue();
}

TEST(InFlightLimit, FillsAFastLinkAndKeepsTheQueueOfAThinOneShort) {
  InFlightLimit limit(absl::Seconds(1));
  for (const double thin : {1e4, 1e5, 3e4}) {
    SettledQueue(limit, 1e9);
    EXPECT_GT(limit.bytes(), 2 * kMiB);
    const absl::Duration queue = SettledQueue(limit, thin);
    EXPECT_LT(queue, absl::Seconds(1.1));
    EXPECT_GT(queue, absl::Seconds(0.4));
  }
}

TEST(InFlightLimit, ATrickleOfLinesDoesNotOpenTheWayForABurst) {
  InFlightLimit limit(absl::Seconds(1));
  const int64_t at_first = limit.bytes();
  for (int i = 0; i < 1000; ++i) limit.Acknowledged(100, absl::Milliseconds(1));
  EXPECT_EQ(limit.bytes(), at_first);
}

}  // namespace
}  // namespace muster
