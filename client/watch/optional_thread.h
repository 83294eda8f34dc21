#pragma once

#include <functional>
#include <utility>

#include "base/diagnostics.h"
#include "base/work_queue.h"

namespace muster {

// A WorkQueue for work that the agent can do without. The tasks share the agent's `ulimit -u`, and
// may have used it up by the time that the thread is first needed. It is not thread-safe.
class OptionalThread {
 public:
  // Returns false, and drops the work, if the thread cannot be started. Each call tries anew.
  [[nodiscard]] bool TryPost(std::function<void()> work) {
    if (!queue_.TryStart()) {
      VLOG(1) << "cannot start a thread to watch tasks";
      return false;
    }
    queue_.Post(std::move(work));
    return true;
  }

 private:
  WorkQueue queue_;
};

}  // namespace muster
