// One process, as Python's memory and the kernel together describe it.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/inspect/inspector.h"
#include "client/inspect/memory.h"
#include "client/inspect/proc_files.h"
#include "client/inspect/python/python_reader.h"

namespace muster::inspect {

// Reads one program in one process. After an exec, or when the pid is used again, its owner makes a
// new reader. It is not thread-safe.
class ProcessReader {
 public:
  ProcessReader(pid_t pid, ProgramIdentity program) : pid_(pid), program_(program), memory_(pid) {}

  pid_t pid() const { return pid_; }
  const ProgramIdentity& program() const { return program_; }
  // True once LookForPython() has found Python, even one that cannot be read.
  bool is_python() const { return is_python_; }

  // In all of these, `stat` is the process's first thread as just read.

  // It is cheap unless the process has no Python yet and its mappings have changed.
  void LookForPython(const ThreadStat& stat);
  v1::ProcessStack Read(const ThreadStat& stat);
  ProcessSample Sample(const ThreadStat& stat);

 private:
  v1::ProcessStack StartStack(const ThreadStat& stat) const;
  void SetError(const absl::Status& status, v1::ProcessStack& process) const;
  // Whether the thread sleeps in a wait of Python's own, which returns to Python code if it ends.
  bool IsInPythonsOwnWait(const KernelEntry& entry, const ThreadStat& stat);

  const pid_t pid_;
  const ProgramIdentity program_;
  ProcessMemory memory_;

  // The outcome of the last search for Python, and how much was mapped at that time.
  absl::Status search_status_;
  std::optional<uint64_t> searched_at_bytes_;
  bool is_python_ = false;
  std::string version_;
  std::unique_ptr<PythonReader> python_;

  // The main thread's two ids, and its previous sample with its use of the CPU just before that.
  Address main_pthread_ = 0;
  pid_t main_id_ = 0;
  v1::ProcessStack previous_;
  std::optional<CpuUse> previous_cpu_;
  bool in_own_wait_ = false;

  // The executable mappings, as they were when this much was mapped.
  std::vector<Mapping> code_;
  uint64_t code_at_bytes_ = 0;
};

}  // namespace muster::inspect
