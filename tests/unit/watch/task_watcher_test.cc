#include "client/watch/task_watcher.h"

#include <pthread.h>
#include <unistd.h>

#include <optional>

#include "client/inspect/native/thread_snapshot.h"
#include "client/watch/known_frames.h"
#include "gmock/gmock.h"

namespace muster {
namespace {

// While it lives, no thread can be started, since there is no room for its stack.
class ThreadShortage {
 public:
  ThreadShortage() {
    EXPECT_EQ(pthread_getattr_default_np(&usual_), 0);
    pthread_attr_t huge;
    pthread_attr_init(&huge);
    pthread_attr_setstacksize(&huge, size_t{1} << 60);
    EXPECT_EQ(pthread_setattr_default_np(&huge), 0);
    pthread_attr_destroy(&huge);
  }
  ~ThreadShortage() {
    pthread_setattr_default_np(&usual_);
    pthread_attr_destroy(&usual_);
  }

 private:
  pthread_attr_t usual_;
};

TEST(TaskWatcher, DoesWithoutThreadsUntilItCanHaveThem) {
  EventLoop loop;
  std::optional<v1::ProbeAnswer> answer;
  TaskWatcher watcher(loop,
                      {.on_answer = [&](v1::ProbeAnswer given) { answer = std::move(given); }});
  watcher.Watch({.name = "worker:0", .keeper = getpid()}, absl::Seconds(7));
  const auto ask = [&](int id) {
    v1::Probe probe;
    probe.set_id(id);
    probe.set_sample_s(0.01);
    probe.set_timeout_s(600);
    probe.add_targets();
    answer.reset();
    watcher.Probe(probe);
    loop.RunUntil([&] { return answer.has_value(); });
    return answer.value().stacks().unread(0).reason();
  };
  {
    const ThreadShortage shortage;
    EXPECT_THAT(ask(1), ::testing::HasSubstr("cannot start a thread"));
    v1::Frame frame;
    frame.set_file(__FILE__);
    frame.set_line(1);
    EXPECT_EQ(SourceLines().Find(getpid(), frame, absl::InfiniteDuration()), "");
    EXPECT_TRUE(
        absl::IsResourceExhausted(inspect::SnapshotByStopping(getpid(), gettid()).status()));
  }
  EXPECT_EQ(ask(2), "it has no process");
}

WaitKind WaitIn(const std::string& file, const std::string& function) {
  v1::ThreadStack thread;
  v1::Frame& frame = *thread.add_frames();
  frame.set_file("/site-packages/torch/distributed/" + file);
  frame.set_function(function);
  return ClassifyFrames(thread);
}

TEST(ClassifyFrames, NotAllOfTorchDistributedWaitsForPeers) {
  EXPECT_EQ(WaitIn("distributed_c10d.py", "all_reduce"), WaitKind::kPeers);
  EXPECT_EQ(WaitIn("distributed_c10d.py", "is_initialized"), WaitKind::kNone);
  EXPECT_EQ(WaitIn("distributed_c10d.py", "<module>"), WaitKind::kNone);
  EXPECT_EQ(WaitIn("run.py", "parse_args"), WaitKind::kNone);
  EXPECT_EQ(WaitIn("rpc/api.py", "_all_gather"), WaitKind::kNone);
}

}  // namespace
}  // namespace muster
