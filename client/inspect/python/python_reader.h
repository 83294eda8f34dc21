// The threads of a Python process, from its memory alone. It knows nothing of the kernel's view.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/inspect/memory.h"
#include "client/inspect/python/fingerprint.h"
#include "client/inspect/python/frames.h"
#include "client/inspect/python/runtime.h"
#include "muster/v1/stack.pb.h"

namespace muster::inspect {

struct PythonThread {
  // The thread's pthread_t, which is an address in the process.
  Address pthread = 0;
  // The kernel's id as Python noted it, or 0. It is wrong after a fork or in a PID namespace.
  uint64_t noted_id = 0;
  // Has what Python knows: the frames or an error, `main`, `holds_gil` and `handling_exception`.
  v1::ThreadStack stack;
};

// What Python's memory says about the main thread since the previous sample.
enum class Activity {
  // It has run Python code, or there is no previous sample to compare with.
  kRan,
  // It may have had the GIL, but has left no trace.
  kNoTrace,
  // Another thread was the last to have the GIL, and nobody has taken it since.
  kNeverHadGil,
};

// It is not thread-safe.
class PythonReader {
 public:
  // `memory` must outlive the reader.
  PythonReader(Memory& memory, Runtime runtime)
      : memory_(memory), runtime_(std::move(runtime)), main_frames_(memory, runtime_) {}
  PythonReader(const PythonReader&) = delete;
  PythonReader& operator=(const PythonReader&) = delete;

  // Reads the threads of every interpreter, and uses nothing that was cached. A thread that has
  // entered a subinterpreter is listed once for each, with the subinterpreter first.
  absl::StatusOr<std::vector<PythonThread>> ReadThreads();

  struct Sample {
    PythonThread thread;
    Activity activity = Activity::kRan;
  };
  absl::StatusOr<Sample> SampleMainThread();

  // Sets `finalizing` and `uncaught_exception`, given the main thread's stack as just read.
  void DescribeExit(const v1::ThreadStack& main_thread, v1::ProcessStack& process);

  const Runtime& runtime() const { return runtime_; }

 private:
  struct ThreadState {
    Address address = 0;
    Address interpreter = 0;
    Address pthread = 0;
    bool main = false;
  };
  struct Gil {
    Address last_holder = 0;
    bool locked = false;
    // Counts the times that a thread other than the last holder has taken it.
    uint64_t switches = 0;
  };

  absl::StatusOr<std::vector<ThreadState>> ListThreadStates();
  std::optional<std::vector<ThreadState>> TryListThreadStates();
  // Makes `main_` current.
  absl::Status FindMainThread();
  Gil ReadGil(Address interpreter);
  PythonThread StartThread(const ThreadState& state, const Gil& gil);
  // Returns 0 if the word cannot be read.
  Address Word(Address address);

  Memory& memory_;
  const Runtime runtime_;
  FrameReader main_frames_;
  std::optional<ThreadState> main_;
  // The previous sample, and the GIL as it was just before that.
  std::optional<Fingerprint> previous_fingerprint_;
  Gil previous_gil_;
};

}  // namespace muster::inspect
