#include "client/inspect/proc_files.h"
#include "tests/unit/inspect/reading.h"

namespace muster::inspect {
namespace {

struct Case {
  std::string name;
  // It follows kHelpers, and prints a line just before its loop or its wait.
  std::string script;
};

void PrintTo(const Case& one, std::ostream* stream) { *stream << one.name; }

constexpr char kHelpers[] = R"(
beats = 0
def beat():
    global beats
    while True:
        for _ in range(1000, 1003): beats += 1; time.sleep(0.002)
def heartbeats():
    for _ in range(2): threading.Thread(target=beat).start()
def step(): free.nap(10)
)";

constexpr int kSamples = 8;

class Progress : public testing::TestWithParam<Case> {
 protected:
  void SetUp() override {
    StartWithExtension(target_, kHelpers + GetParam().script);
    ASSERT_EQ(target_.ReadLine(), "");
  }

  bool NextSample() {
    const ProcessSample sample = inspector().Sample().at(0);
    EXPECT_EQ(sample.stack.error(), "");
    return sample.ran_python;
  }

  Inspector& inspector() { return inspector_ ? *inspector_ : inspector_.emplace(target_.root()); }

 private:
  Target target_;
  std::optional<Inspector> inspector_;
};

using Loop = Progress;
using Wait = Progress;

TEST_P(Loop, RunsPythonInManySamplesInARow) {
  const pid_t pid = inspector().ReadAll().at(0).pid();
  int in_a_row = 0;
  for (int i = 0; i < 100 && in_a_row <= kSamples; ++i) {
    // The loop has made a pass once it has spun for long enough, or has woken and slept again.
    const CpuUse before = ReadCpuUse(pid, pid).value();
    ASSERT_TRUE(Eventually([&] {
      const CpuUse now = ReadCpuUse(pid, pid).value();
      return now.nanoseconds > before.nanoseconds + 25'000'000 ||
             (now.time_slices > before.time_slices + 2 && ReadKernelEntry(pid, pid));
    }));
    // A sample can still find the thread awake but without a CPU, which starts the count again.
    in_a_row = NextSample() ? in_a_row + 1 : 0;
  }
  EXPECT_GT(in_a_row, kSamples);
}

TEST_P(Wait, RunsNoPython) {
  // On its way from print() to its wait, the thread may sleep for the GIL or lose the CPU. So it
  // has arrived only when it has spun, or has been seen asleep many times.
  const pid_t pid = inspector().ReadAll().at(0).pid();
  const uint64_t start = ReadCpuUse(pid, pid).value().nanoseconds;
  int times_asleep = 0;
  ASSERT_TRUE(Eventually([&] {
    if (NextSample()) times_asleep = 0;
    if (ReadKernelEntry(pid, pid)) ++times_asleep;
    return times_asleep > 30 || ReadCpuUse(pid, pid).value().nanoseconds > start + 20'000'000;
  }));
  NextSample();
  for (int i = 0; i < kSamples; ++i) {
    // The pause gives other threads and timed waits their chance to mislead.
    absl::SleepFor(absl::Milliseconds(40));
    EXPECT_FALSE(NextSample()) << "sample " << i;
  }
}

const auto kNameOfCase = [](const auto& info) { return info.param.name; };

INSTANTIATE_TEST_SUITE_P(
    All, Loop,
    testing::ValuesIn(std::vector<Case>{
        {"ForAtModuleLevel", "print()\nfor _ in range(10**9): free.nap(10)"},
        {"ForThatSpinsWithTheGil", "def f():\n for _ in range(10**9): held.spin(10)\nprint(); f()"},
        {"ForOverEqualItems", "print()\nfor _ in [0] * 99999: step()"},
        {"ForAmongThreads", "heartbeats(); print()\nfor _ in range(10**9): free.spin(10)"},
        {"WhileWithAGlobal", "n = 999; print()\nwhile True: n += 1; free.spin(10)"},
        {"WhileWithALocalAmongThreads",
         "def f(n):\n while True: n += 1; step()\nheartbeats(); print(); f(999)"},
        {"WhileWithAFloat", "def f():\n while True: t = time.time(); held.nap(10)\nprint(); f()"},
        {"BareSleep", "print()\nwhile True: time.sleep(0.01)"},
        {"BareSleepAmongThreads",
         "def f():\n while True: time.sleep(0.01)\nheartbeats(); print(); f()"},
        {"BareEventWait", "e = threading.Event(); print()\nwhile not e.wait(0.01): pass"},
        {"BareSelect", "import select; print()\nwhile True: select.select([], [], [], 0.01)"},
    }),
    kNameOfCase);

INSTANTIATE_TEST_SUITE_P(
    All, Wait,
    testing::ValuesIn(std::vector<Case>{
        {"Sleep", "heartbeats(); print(); time.sleep(600)"},
        {"Lock", "heartbeats(); print(); threading.Event().wait()"},
        {"Stopped", "print(); os.kill(os.getpid(), signal.SIGSTOP)"},
        {"Spin", "print(); free.spin(600000)"},
        {"SpinWithTheGil", "heartbeats(); print(); held.spin(600000)"},
        {"SpinAmongThreads", "heartbeats(); print()\nfor _ in range(9): free.spin(600000)"},
        {"SpinInABuiltin", "print(); sum(range(10**15))"},
        {"Doze", "count = ctypes.c_long(); print(); free.doze(ctypes.byref(count))"},
        {"DozeAfterSleeps",
         "for _ in range(3): time.sleep(0.001)\nheartbeats(); c = ctypes.c_long(); print()\n"
         "free.doze(ctypes.byref(c))"},
        {"TimedWait", "print(); free.timed_wait()"},
        {"TimedWaitAmongThreads", "heartbeats(); print(); free.timed_wait()"},
        {"ForAGilThatIsNeverReleased",
         "threading.Thread(target=lambda: (print(), held.nap(600000))).start()\nwhile True: pass"},
    }),
    kNameOfCase);

}  // namespace
}  // namespace muster::inspect
