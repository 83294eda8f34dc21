#include "service/logs/overflow_buffer.h"

#include <string>

#include "gtest/gtest.h"
#include "proto/limits.h"

namespace muster {
namespace {

TEST(OverflowBuffer, JobsShareTheRoomAndEachKeepsItsNewestOutput) {
  const auto room = std::make_shared<std::atomic<int64_t>>(4 * kMiB);
  const auto fill = [](OverflowBuffer& buffer, int chunks) {
    v1::LogChunk chunk;
    chunk.set_data(std::string(32 * kKiB, 'x'));
    for (int serial = 1; serial <= chunks; ++serial) buffer.Add(chunk, {.serial = serial}, {});
    EXPECT_EQ(buffer.last_serial(), chunks);
  };
  {
    OverflowBuffer first(room);
    OverflowBuffer second(room);
    OverflowBuffer third(room);
    fill(first, 100);
    EXPECT_TRUE(first.Has(kInMemory + 1));
    fill(second, 300);
    fill(third, 300);
    EXPECT_LE(first.bytes() + second.bytes() + third.bytes(), 4 * kMiB + 256 * kKiB);
    EXPECT_GE(third.bytes(), 224 * kKiB);
  }
  EXPECT_EQ(*room, 4 * kMiB);
}

}  // namespace
}  // namespace muster
