#include <sys/socket.h>

#include <array>
#include <thread>
#include <vector>

#include "base/event_loop.h"
#include "base/work_queue.h"
#include "gmock/gmock.h"

namespace muster {
namespace {

using ::testing::ElementsAre;

TEST(EventLoop, WatchesOneDescriptorInBothDirections) {
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const Fd near(ends[0]);
  const Fd far(ends[1]);
  EventLoop loop;
  int readable = 0;
  int writable = 0;
  const auto reading = loop.OnReadable(near.get(), [&] { ++readable; });
  auto writing = loop.OnWritable(near.get(), [&] { ++writable; });
  loop.RunDue();
  EXPECT_EQ(readable, 0);
  EXPECT_EQ(writable, 1);

  writing = {};
  ASSERT_TRUE(WriteAll(far.get(), "x").ok());
  loop.RunDue();
  EXPECT_EQ(readable, 1);
  EXPECT_EQ(writable, 1);
}

TEST(EventLoop, FiresATimerOnceUnlessItIsDropped) {
  EventLoop loop;
  std::vector<int> fired;
  EventLoop::Subscription dropped;
  const auto first = loop.After(absl::ZeroDuration(), [&] {
    fired.push_back(1);
    dropped = {};
  });
  dropped = loop.After(absl::ZeroDuration(), [&] { fired.push_back(2); });
  const auto never = loop.At(absl::InfiniteFuture(), [&] { fired.push_back(3); });
  const auto last = loop.After(absl::Milliseconds(1), [&] { fired.push_back(4); });
  EXPECT_TRUE(loop.RunUntil([&] { return !last.active(); }));
  EXPECT_THAT(fired, ElementsAre(1, 4));
}

TEST(WorkQueue, HandsEachThreadsResultsBackToALoopInOrder) {
  constexpr int kThreads = 4;
  constexpr int kEach = 500;
  EventLoop loop;
  WorkQueue queue;
  std::array<int, kThreads> next{};
  int done = 0;
  std::array<std::jthread, kThreads> posters;
  for (int thread = 0; thread < kThreads; ++thread) {
    posters[thread] = std::jthread([&, thread] {
      for (int i = 0; i < kEach; ++i) {
        queue.Post([&, thread, i] {
          loop.Post([&, thread, i] {
            EXPECT_EQ(next[thread]++, i);
            ++done;
          });
        });
      }
    });
  }
  EXPECT_TRUE(loop.RunUntil([&] { return done == kThreads * kEach; }));
}

TEST(WorkQueue, FinishesItsWorkOnDrainAndOnDestruction) {
  int done = 0;
  {
    WorkQueue queue;
    queue.Drain();
    queue.Post([&] { ++done; });
    queue.Drain();
    EXPECT_EQ(done, 1);
    queue.Post([&] { queue.Post([&] { ++done; }); });
  }
  EXPECT_EQ(done, 2);
}

TEST(WorkQueue, DrainGivesUpOnWorkThatIsBlocked) {
  Pipe pipe = MakePipe().value();
  WorkQueue queue;
  queue.Post([&] { EXPECT_TRUE(ReadAll(pipe.read.get(), 1).ok()); });
  EXPECT_FALSE(queue.Drain(absl::Milliseconds(1)));
  pipe.write.Reset();
  EXPECT_TRUE(queue.Drain());
}

}  // namespace
}  // namespace muster
