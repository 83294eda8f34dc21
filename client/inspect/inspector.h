// Reads what the processes of a task are doing, from outside, with no help from them.
//
// It reads the stacks of CPython 3.9 to 3.14, in a `python` or embedded in another program, and the
// kernel's state of every thread of any program. It refuses free-threaded builds and other
// versions, and says so in the process's `error`. Only native frames ever stop a thread.
//
// The caller needs no privilege, but must run as the processes' user and, under Yama's
// ptrace_scope=1, be their ancestor. Their memory is untrusted: whatever it holds, a call does a
// bounded amount of work, and its strings are valid UTF-8.
#pragma once

#include <sys/types.h>

#include <memory>
#include <vector>

#include "absl/time/time.h"
#include "muster/v1/stack.pb.h"

namespace muster::inspect {

class ProcessReader;

struct ProcessSample {
  // It has one thread, the main one.
  v1::ProcessStack stack;
  // Whether the main thread has run Python code since the previous sample. It is true when that
  // cannot be told: in a process's first sample, and whenever `stack.error` is set.
  bool ran_python = true;
};

// Keep one for each task, since it remembers what makes the next call cheap. It is not thread-safe,
// but different ones may be used at once. It holds no descriptor or thread between calls.
//
// A call can block for as long as a process's page or library is stuck on a mount that hangs. Make
// it on a thread that may be lost, and let no deadline depend on its return.
class Inspector {
 public:
  // It reads the descendants of `root`, and not `root` itself. Sample() looks for new processes
  // once in each `rescan_interval`.
  explicit Inspector(pid_t root, absl::Duration rescan_interval = absl::Seconds(1));
  ~Inspector();

  // From the next scan on, leaves out the members of this process group.
  void IgnoreGroup(pid_t group) { ignored_group_ = group; }

  enum class NativeFrames { kOmit, kInclude };
  // Reads every thread of every process, parents first. It does not affect the next Sample(). For
  // what native frames cost the process, see native/native_frames.h.
  std::vector<v1::ProcessStack> ReadAll(NativeFrames native = NativeFrames::kOmit);

  // Reads the main thread of each Python process, parents first. It is meant to be called several
  // times a second. A caller tells launchers and DataLoader workers by their parents and frames.
  //
  // Python counts nothing that it runs, so `ran_python` is inferred. It is false if the thread has
  // not been on a CPU, or cannot have had the GIL. Otherwise it is true on any of this evidence:
  //   - Its frames, their variables, the numbers in those or the iterators of their `for` loops
  //     have changed, or (from 3.11 on) what finished calls have left above the top of its stack.
  //   - No other thread has had the GIL, and the script's last 32 globals, those of the innermost
  //     frame, or (from 3.11 on) the counters in the nearby bytecode have changed.
  //   - It has woken from one of Python's own waits: time.sleep, a lock, or select.
  //
  // It misses a loop that has none of these to show. Such a loop spends nearly all its time in a
  // call to an extension, keeps no count or keeps it only in an attribute (or in a global, while
  // other threads run Python), and gets the same addresses for its objects on each pass. It is seen
  // only when a sample falls outside the call. A loop whose state has a short period is missed in
  // some samples. So judge by several seconds of samples, never by one.
  //
  // It can be true once without cause, when a signal or a debugger interrupts one of Python's own
  // waits. And Python that runs is not always progress: a polling loop runs Python, as does a
  // DataLoader that looks every 5 s whether its stuck worker is alive. Extension code that is
  // linked into the interpreter itself is taken for Python's own when it wakes from a timed wait.
  std::vector<ProcessSample> Sample();

 private:
  void Rescan();

  const pid_t root_;
  const absl::Duration rescan_interval_;
  pid_t ignored_group_ = 0;
  absl::Time next_rescan_ = absl::InfinitePast();
  // Parents come first.
  std::vector<std::unique_ptr<ProcessReader>> processes_;
};

}  // namespace muster::inspect
