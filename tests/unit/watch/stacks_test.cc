#include "proto/stacks.h"

#include <algorithm>
#include <random>

#include "client/report/stacks.h"
#include "gmock/gmock.h"
#include "service/core/watch/hang_judge.h"
#include "tests/unit/watch/groups.h"

namespace muster {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

constexpr int kManyTasks = 10'000;

template <typename GroupOfRank>
v1::Stacks MergeRanks(GroupOfRank group_of) {
  StacksMerger merger;
  for (int rank = 0; rank < kManyTasks; ++rank) merger.Add(StacksOf({group_of(rank)}));
  return std::move(merger).Finish();
}

TEST(Stacks, OneStuckTaskAmongTenThousandIsTheFirstLine) {
  v1::Stacks stacks = MergeRanks([](int rank) {
    return rank == 4711 ? RanksAt({rank}, v1::StackGroup::STUCK, 49)
                        : RanksAt({rank}, v1::StackGroup::WAITING, 65);
  });
  JudgeHang(stacks, {});
  EXPECT_EQ(FormatStackSummary(stacks, {}),
            "worker:4711              stuck for 8s    train.py:49 in main  <- the others wait for "
            "this task\n"
            "worker:0-4710,4712-9999  waiting for 8s  train.py:65 in main\n");
  const v1::Stacks abridged = AbridgeStacks(stacks);
  EXPECT_LT(abridged.ByteSizeLong(), 16 << 10);
  EXPECT_THAT(FormatStackSummary(abridged, {}), HasSubstr("worker:0-255 (and 9743 more tasks)"));
}

TEST(Stacks, TenThousandDifferentOnesLoseNoTaskAndStayReadable) {
  std::mt19937 random(1);
  const v1::Stacks stacks = MergeRanks([&](int rank) {
    v1::StackGroup group = RanksAt({rank}, v1::StackGroup::RUNNING, 1 + random() % 50);
    group.mutable_process()->mutable_threads(0)->add_frames()->set_line(rank + 1);
    return group;
  });
  int members = 0;
  for (const v1::StackGroup& group : stacks.groups()) members += group.members_size();
  EXPECT_EQ(members, kManyTasks);
  EXPECT_LE(stacks.groups_size(), 256 + 50);
  EXPECT_LT(std::ranges::count(FormatStacks(stacks, {}), '\n'), 100);
}

TEST(Stacks, NamesFromATaskStayText) {
  v1::StackGroup group = RanksAt({0}, v1::StackGroup::STUCK, 3);
  group.mutable_site()->set_source("\x1b[2Jx\ny");
  group.mutable_process()->mutable_threads(0)->mutable_frames(0)->set_function("\x1b]0;title");
  const std::string text = FormatStacks(StacksOf({group}), {});
  EXPECT_THAT(text, StartsWith("worker:0  stuck for 8s  train.py:3 in main: \\x1b[2Jx"));
  EXPECT_THAT(text, Not(HasSubstr("\x1b")));
}

TEST(Stacks, ProfilesThatDifferStayApart) {
  StacksMerger merger;
  for (const auto& [rank, waiting] : {std::pair(0, 30), {1, 2}, {2, 33}}) {
    v1::Stacks part;
    v1::Profile& profile = *part.add_profiles();
    profile.add_members()->set_task(absl::StrCat("worker:", rank));
    profile.set_samples(100);
    for (const bool waits : {true, false}) {
      v1::Profile::Entry& entry = *profile.add_entries();
      *entry.mutable_site() = RanksAt({}, v1::StackGroup::RUNNING, waits ? 65 : 49).site();
      entry.set_waiting(waits);
      entry.set_samples(waits ? waiting : 100 - waiting);
    }
    merger.Add(std::move(part));
  }
  EXPECT_EQ(FormatStacks(std::move(merger).Finish(), {}),
            "worker:0,2  waiting for 32% of the time\n"
            "   68%  train.py:49 in main\n"
            "   32%  train.py:65 in main  (waiting)\n"
            "\n"
            "worker:1  waiting for 2% of the time\n"
            "   98%  train.py:49 in main\n"
            "    2%  train.py:65 in main  (waiting)\n");
}

}  // namespace
}  // namespace muster
