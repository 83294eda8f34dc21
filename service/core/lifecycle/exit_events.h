#pragma once

#include <map>
#include <vector>

#include "service/core/attempt/attempt.h"

namespace muster {

// Emits the exits of one attempt's tasks as few events. The first task to end in some way has an
// event at once. Others that end in the same way are collected for a second, and share one.
class ExitEvents {
 public:
  ExitEvents(JobContext& context, const Attempt& attempt) : context_(context), attempt_(attempt) {}

  // `ordered_signal` is what the server had told the task's agent to send it, or 0.
  void TaskExited(const Task& task, int ordered_signal);
  // Emits what has been collected.
  void Flush();

 private:
  struct Ending {
    auto operator<=>(const Ending&) const = default;

    bool has_exit;
    int step;
    int code;
    int signal;
    bool induced;
    bool out_of_memory;
    int ordered_signal;
  };

  void Emit(const std::vector<const Task*>& tasks, int ordered_signal);

  JobContext& context_;
  const Attempt& attempt_;
  // Each way of ending that has been seen, and the tasks for which no event has been emitted yet.
  std::map<Ending, std::vector<const Task*>> collected_;
  Timer flush_timer_{context_.timers};
};

}  // namespace muster
