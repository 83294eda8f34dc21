#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "client/watch/optional_thread.h"
#include "muster/v1/stack.pb.h"

namespace muster {

// The text of the lines that frames point to. A file may be on a mount that hangs, which is often
// why a task is stuck, so files are read on a thread of their own. Each is read once, and only a
// bounded amount is kept. Thread-safe.
class SourceLines {
 public:
  // Returns the frame's line without its indentation, as process `pid` would find it. The result is
  // empty if the file cannot be read, or has not been read by `timeout`.
  std::string Find(pid_t pid, const v1::Frame& frame, absl::Duration timeout);
  // Forgets all files, since the next attempt may run an edited program.
  void Clear();

 private:
  void Load(const std::string& name, const std::string& path);

  Mutex mutex_;
  CondVar loaded_;
  // By the name in the frame. An entry has no value while its file is being read.
  std::map<std::string, std::optional<std::vector<std::string>>> files_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // A read has outlasted a caller's time-out, so others need not wait until it has returned.
  bool stuck_ ABSL_GUARDED_BY(mutex_) = false;
  OptionalThread reader_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace muster
