#include "client/inspect/native/thread_snapshot.h"
#include "tests/unit/inspect/reading.h"

namespace muster::inspect {
namespace {

v1::ProcessStack ReadNative(Inspector& inspector) {
  return inspector.ReadAll(Inspector::NativeFrames::kInclude).at(0);
}

std::string NativeNames(const v1::ThreadStack& thread) {
  std::string names;
  for (const v1::Frame& frame : thread.native_frames())
    absl::StrAppend(&names, frame.function(), " ");
  return names;
}

TEST(Native, RunningAndSleepingThreadsAreUnwoundToTheirStart) {
  Target target;
  StartWithExtension(target,
                     "threading.Thread(target=free.nap, args=(600000,)).start()\n"
                     "print(); free.spin(600000)");
  target.ReadLine();
  Inspector inspector(target.root());
  v1::ProcessStack process;
  ASSERT_TRUE(Eventually([&] {
    process = ReadNative(inspector);
    return absl::StrContains(NativeNames(process.threads(0)), "ring::Spin(int) spin ") &&
           absl::StrContains(NativeNames(process.threads(1)), "usleep nap ");
  })) << process.DebugString();
  EXPECT_THAT(NativeNames(process.threads(0)), testing::HasSubstr("__libc_start_main"));
  EXPECT_THAT(NativeNames(process.threads(1)), testing::HasSubstr("_PyEval_EvalFrameDefault"));
  EXPECT_EQ(process.threads(0).error() + process.threads(1).error(), "");
  EXPECT_EQ(inspector.ReadAll().at(0).threads(0).state(), v1::ThreadStack::RUNNING);
}

TEST(Native, AStoppedProcessStaysStopped) {
  Target target;
  target.StartScript("import os, signal; os.kill(os.getpid(), signal.SIGSTOP); print('on')");
  Inspector inspector(target.root());
  const auto stopped = [](const v1::ProcessStack& process) {
    return process.threads(0).state() == v1::ThreadStack::STOPPED;
  };
  const pid_t pid = AwaitProcess(inspector, stopped).pid();
  ASSERT_GT(pid, 0);
  // It reaches the stop itself, as a SIGSTOP that comes just after the state was read would.
  EXPECT_TRUE(SnapshotByStopping(pid, pid).ok());
  EXPECT_THAT(NativeNames(ReadNative(inspector).threads(0)), testing::HasSubstr("kill"));
  AwaitProcess(inspector, stopped);
  kill(pid, SIGCONT);
  EXPECT_EQ(target.ReadLine(), "on");
}

// The parent of a vfork waits as a thread does for a hung mount.
TEST(Native, AThreadInDiskWaitIsNeitherAwaitedNorLeftStopped) {
  Target target;
  StartWithExtension(target, "print(); free.disk_wait(); print('on')");
  target.ReadLine();
  Inspector inspector(target.root());
  const pid_t child = AwaitProcess(inspector, [&](const v1::ProcessStack& process) {
                        return process.parent_pid() != target.root();
                      }).pid();
  const pid_t pid = AwaitProcess(inspector, [](const v1::ProcessStack& process) {
                      return process.threads(0).state() == v1::ThreadStack::DISK_WAIT;
                    }).pid();
  ASSERT_TRUE(child > 0 && pid > 0);
  EXPECT_THAT(NativeNames(ReadNative(inspector).threads(0)), testing::HasSubstr("vfork"));
  EXPECT_TRUE(absl::IsDeadlineExceeded(SnapshotByStopping(pid, pid).status()));
  kill(child, SIGKILL);
  EXPECT_EQ(target.ReadLine(), "on");
}

TEST(Native, NoSignalAndNoExitStatusIsLost) {
  Target target;
  // Each signal is handled before kill() returns, so a lost one leaves the count short.
  target.StartScript(R"(import os, signal, sys
sent = got = 0
def count(*_): global got; got += 1
def finish(*_): global going; going = False
going = True; signal.signal(signal.SIGUSR1, count); signal.signal(signal.SIGTERM, finish)
print(os.getpid())
while going: os.kill(os.getpid(), signal.SIGUSR1); sent += 1
print(sent - got); sys.exit(7))");
  const pid_t pid = std::stoi(target.ReadLine());
  int stops = 0;
  for (int i = 0; i < 150; ++i) stops += SnapshotByStopping(pid, pid).ok() ? 1 : 0;
  EXPECT_GT(stops, 0);
  kill(pid, SIGTERM);
  Inspector inspector(target.root());
  EXPECT_TRUE(Eventually([&] {
    SnapshotByStopping(pid, pid).IgnoreError();  // It fails once the process has gone.
    return inspector.ReadAll().empty();
  }));
  EXPECT_EQ(target.ReadLine(), "0");
  EXPECT_EQ(target.ReadLine(), "exit 7");
}

}  // namespace
}  // namespace muster::inspect
