#include "tests/unit/inspect/reading.h"

namespace muster::inspect {
namespace {

using ::testing::HasSubstr;

constexpr char kSleeper[] = "import time\ndef rest(): time.sleep(600)\nrest()\n";

TEST(Stacks, MatchPythonsOwnTraceback) {
  Target target;
  target.Write("naïve_数据_🐍.py", R"(
import asyncio, contextlib, os, sys, traceback
def report():
    frames = traceback.extract_stack(sys._getframe(1))[::-1]
    print(*(f"{f.name}:{f.lineno}:{f.filename}" for f in frames))
def café():
    report(); os.read(os.pipe()[0], 1)
def 生成():
    yield [café() for _ in range(1)]
def 𠀀():
    yield from 生成()
class Made:
    def __init__(self, last):
        if last:
            sorted([1],
                   key=lambda _: next(𠀀()))
@contextlib.contextmanager
def context():
    for i in range(200): Made(i == 199)
    yield
async def inner():
    await asyncio.sleep(0)
    with context(): pass
async def outer():
    await inner()
asyncio.run(outer())
)");
  target.Start("PYTHONUTF8=1 $PYTHON -u na*.py");
  const std::string expected = target.ReadLine();
  Inspector inspector(target.root());
  const v1::ProcessStack process = AwaitSleepAt(inspector, "café:7");
  for (const v1::ProcessStack& read : {process, inspector.Sample().at(0).stack}) {
    const v1::ThreadStack& main = read.threads(0);
    std::vector<std::string> frames;
    for (const v1::Frame& frame : main.frames()) {
      frames.push_back(absl::StrCat(frame.function(), ":", frame.line(), ":", frame.file()));
      EXPECT_EQ(frame.kind() == v1::Frame::USER, absl::StrContains(frame.file(), "naïve"));
    }
    EXPECT_EQ(absl::StrJoin(frames, " "), expected);
    EXPECT_EQ(main.system_call(), "read");
    EXPECT_EQ(main.state(), v1::ThreadStack::SLEEPING);
    EXPECT_EQ(main.id(), read.pid());
    EXPECT_EQ(read.parent_pid(), target.root());
    EXPECT_TRUE(main.main() && !main.holds_gil() && !main.handling_exception());
    EXPECT_EQ(read.error() + read.uncaught_exception(), "");
  }
}

TEST(Stacks, EachThreadHasItsKernelIdAndOneHasTheGil) {
  Target target;
  StartWithExtension(target, R"(def hog(): print(threading.get_native_id()); held.nap(600000)
threading.Thread(target=hog).start(); time.sleep(600))");
  const int id = std::stoi(target.ReadLine());
  Inspector inspector(target.root());
  const v1::ProcessStack process = AwaitProcess(inspector, [](const v1::ProcessStack& read) {
    return read.threads_size() == 2 && read.threads(1).system_call() == "clock_nanosleep";
  });
  ASSERT_EQ(process.threads_size(), 2);
  EXPECT_EQ(process.threads(1).id(), id);
  EXPECT_THAT(Places(process.threads(1)), testing::StartsWith("hog:2 run:"));
  EXPECT_TRUE(process.threads(1).holds_gil() && !process.threads(1).main());
  EXPECT_FALSE(process.threads(0).holds_gil());
}

TEST(Stacks, TheThreadThatForkedIsTheChildsMainThread) {
  Target target;
  target.StartScript(R"(import os, threading, time
def child(): print(os.getpid()); time.sleep(600)
def forker(): os.fork() or child()
threading.Thread(target=forker).start(); time.sleep(600))");
  const int pid = std::stoi(target.ReadLine());
  Inspector inspector(target.root());
  const v1::ProcessStack child = AwaitSleepAt(inspector, "child:2 forker:3");
  EXPECT_EQ(child.threads_size(), 1);
  EXPECT_EQ(child.threads(0).id(), pid);
  const std::vector<ProcessSample> samples = inspector.Sample();
  ASSERT_EQ(samples.size(), 2);
  EXPECT_EQ(Places(samples[1].stack.threads(0)), Places(child.threads(0)));
  EXPECT_EQ(samples[1].stack.parent_pid(), samples[0].stack.pid());
}

TEST(Stacks, DeepRecursionKeepsBothEnds) {
  for (const int depth : {1000, 9000}) {
    Target target;
    target.StartScript(absl::StrCat("import sys, time; sys.setrecursionlimit(99999)\n",
                                    "def f(n): f(n - 1) if n else time.sleep(600)\nf(", depth,
                                    ")"));
    Inspector inspector(target.root());
    const v1::ThreadStack main = AwaitSleepAt(inspector, "f:2 f:2").threads(0);
    ASSERT_EQ(main.frames_size(), depth == 1000 ? 257 : 193);
    EXPECT_EQ(main.frames(192).kind(), v1::Frame::OMITTED);
    EXPECT_THAT(Places(main), testing::EndsWith(depth == 1000 ? "<module>:3" : "8000 frames:0"));
  }
}

TEST(Stacks, AreReadHoweverPythonWasStarted) {
  const std::string embed =
      "export PYTHONHOME=$($PYTHON -c 'import sys; print(sys.base_prefix)'); "
      "V=$($PYTHON -c 'import sys; print(\"python3.%d\" % sys.version_info[1])'); "
      "cc -s embed.c -o embed -pthread -I$PYTHONHOME/include/$V -Wl,-rpath,$PYTHONHOME/lib ";
  for (const std::string& command : std::vector<std::string>{
           "$PYTHON -m venv --without-pip v && sh -c 'v/bin/python script.py; true'",
           embed + "-L$PYTHONHOME/lib -l$V && ./embed",
           embed + "-no-pie -fno-pie -L$PYTHONHOME/lib -l$V && ./embed"}) {
    SCOPED_TRACE(command);
    Target target;
    target.Write("script.py", kSleeper);
    // Python's main thread is not the process's first. The program copies two of its variables.
    target.Write("embed.c", R"(
      #include <Python.h>
      void *run(void *none) { Py_Initialize(); PyRun_SimpleFile(fopen("script.py", "r"), "x"); }
      int main() {
        pthread_t thread;
        PyCode_Type.tp_doc = "";
        pthread_create(&thread, 0, run, Py_None);
        pthread_join(thread, 0);
      })");
    target.Start(command);
    Inspector inspector(target.root());
    const v1::ProcessStack process = AwaitSleepAt(inspector, "rest:2 <module>:3");
    const v1::ThreadStack sampled = inspector.Sample().at(0).stack.threads(0);
    EXPECT_EQ(sampled.id(), process.threads(0).id());
    EXPECT_EQ(sampled.id() != process.pid(), process.command() == "embed");
    EXPECT_FALSE(sampled.handling_exception());
  }
}

TEST(Stacks, AreReadFromAReplacedBinary) {
  Target target;
  target.Write("script.py", absl::StrCat("import os, platform; os.rename('other', 'copy'); ",
                                         "print(platform.python_version()); ", kSleeper));
  target.Start(
      "export PYTHONHOME=$($PYTHON -c 'import sys; print(sys.base_prefix)'); "
      "cp $PYTHON copy; cp /bin/true other; ./copy -u script.py");
  const std::string version = target.ReadLine();
  Inspector inspector(target.root());
  EXPECT_EQ(AwaitSleepAt(inspector, "rest:2 <module>:3").python_version(), version);
}

TEST(Stacks, AreReadInOtherNamespaces) {
  const std::string unshare = "unshare --user --map-root-user --pid --fork --mount-proc ";
  Target probe;
  probe.Start(unshare + "true");
  if (probe.ReadLine() != "exit 0") GTEST_SKIP() << "needs user namespaces";
  Target target;
  target.Write("script.py", R"(import threading, time
def other(): time.sleep(600)
threading.Thread(target=other).start(); time.sleep(600))");
  target.Start(unshare + "$PYTHON script.py");
  Inspector inspector(target.root());
  AwaitProcess(inspector, [](const v1::ProcessStack& process) {
    return process.threads_size() == 2 && process.threads(0).id() == process.pid() &&
           Places(process.threads(1)).starts_with("other:2") &&
           process.threads(1).state() == v1::ThreadStack::SLEEPING;
  });
}

TEST(Stacks, AnotherProgramHasKernelStateUntilItBecomesPython) {
  Target target;
  target.Write("script.py", kSleeper);
  target.Start("mkfifo f; sh -c \"trap 'exec $PYTHON script.py' USR1; read x <>f\"");
  Inspector inspector(target.root());
  const v1::ProcessStack shell = AwaitProcess(inspector, [](const v1::ProcessStack& process) {
    return process.command() == "sh" && process.threads(0).system_call() == "read";
  });
  ASSERT_EQ(shell.command(), "sh");
  EXPECT_EQ(shell.python_version() + shell.error(), "");
  EXPECT_TRUE(inspector.Sample().empty());
  kill(shell.pid(), SIGUSR1);
  EXPECT_EQ(AwaitSleepAt(inspector, "rest:2").pid(), shell.pid());
}

TEST(Stacks, SayWhyTheyCannotBeRead) {
  if (geteuid() == 0) GTEST_SKIP() << "root may read any process";
  Target target;
  target.StartScript(
      "import ctypes, time; ctypes.CDLL(None).prctl(4, 0); print(); time.sleep(600)");
  target.ReadLine();
  EXPECT_THAT(Inspector(target.root()).ReadAll().at(0).error(), HasSubstr("not permitted"));
}

TEST(Stacks, ShowAnExceptionBeingHandledAndOneThatWasNot) {
  Target target;
  target.Write("script.py", R"(import _signal, atexit, signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
def wait(): _signal.sigwait([signal.SIGUSR1])
def farewell(): wait()
class Last:
    def __del__(self, sleep=time.sleep): sleep(600)
last = Last(); atexit.register(farewell)
try: 1 / 0
except ZeroDivisionError: wait(); raise KeyError
)");
  target.Start("$PYTHON script.py 2>/dev/null");
  Inspector inspector(target.root());
  v1::ProcessStack process = AwaitSleepAt(inspector, "wait:3 <module>:9");
  ASSERT_GT(process.pid(), 0);
  EXPECT_TRUE(process.threads(0).handling_exception());
  EXPECT_EQ(process.uncaught_exception(), "");
  kill(process.pid(), SIGUSR1);
  process = AwaitSleepAt(inspector, "wait:3 farewell:4");
  ASSERT_EQ(process.uncaught_exception(), "KeyError");
  EXPECT_EQ(inspector.Sample().at(0).stack.uncaught_exception(), "KeyError");
  EXPECT_FALSE(process.finalizing());
  kill(process.pid(), SIGUSR1);
  EXPECT_TRUE(AwaitSleepAt(inspector, "__del__:6").finalizing());
}

TEST(Stacks, CodeThatIsFreedAndMadeAgainIsNotMistaken) {
  Target target;
  target.StartScript(R"(import _signal, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
for i in range(10, 30):
    exec(compile('print(i); _signal.sigwait([signal.SIGUSR1])', f"file{i}", "exec"))
)");
  Inspector inspector(target.root());
  for (int i = 10; i < 30; ++i) {
    ASSERT_EQ(target.ReadLine(), absl::StrCat(i));
    const v1::ProcessStack process = inspector.Sample().at(0).stack;
    const auto& frames = process.threads(0).frames();
    ASSERT_GE(frames.size(), 2);
    EXPECT_EQ(frames[frames.size() - 2].file(), absl::StrCat("file", i));
    kill(process.pid(), SIGUSR1);
  }
}

TEST(Stacks, ProcessesMayForkExecAndExitWhileTheyAreRead) {
  Target target;
  target.StartScript(R"(import os, sys, threading
def numbers(n):
    if n: yield from numbers(n - 1)
    yield n
def work(n): return work(n - 1) if n else sum(numbers(20))
for i in range(12):
    threads = [threading.Thread(target=work, args=(50,)) for _ in range(10)]
    for thread in threads: thread.start()
    for thread in threads: thread.join()
    if os.fork() == 0: os.execv(sys.executable, [sys.executable, "-S", "-c", "pass"])
    for _ in range(2000): work(30)
    assert os.wait()[1] == 0
)");
  Inspector inspector(target.root(), absl::ZeroDuration());
  AwaitProcess(inspector, [](const auto& process) { return !process.python_version().empty(); });
  int good = 0, torn = 0;
  for (std::vector<v1::ProcessStack> all; !(all = inspector.ReadAll()).empty();) {
    for (const ProcessSample& sample : inspector.Sample()) {
      EXPECT_TRUE(sample.stack.error().empty() || sample.ran_python);
      good += Places(sample.stack.threads(0)).ends_with("work:5 <module>:11") ? 1 : 0;
      torn += absl::StrContains(sample.stack.error(), "kept changing") ? 1 : 0;
    }
  }
  EXPECT_EQ(target.ReadLine(), "exit 0");
  EXPECT_GT(good, torn);
}

// tests/interop/test_inspect.py runs this with a free-threaded build.
TEST(Stacks, DISABLED_AFreeThreadedBuildIsRefused) {
  Target target;
  target.StartScript("import time; print(); time.sleep(600)");
  target.ReadLine();
  const ProcessSample sample = Inspector(target.root()).Sample().at(0);
  EXPECT_THAT(sample.stack.error(), HasSubstr("free-threaded"));
  EXPECT_THAT(sample.stack.python_version(), testing::StartsWith("3."));
  EXPECT_TRUE(sample.ran_python);
}

}  // namespace
}  // namespace muster::inspect
