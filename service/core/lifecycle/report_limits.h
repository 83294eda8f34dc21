// What agents report goes into the status and to every agent, so the server limits its size.
#pragma once

#include <array>

#include "service/core/attempt/attempt.h"

namespace muster {

// Cuts each text and list of a reported state to its limit.
void ClipReport(v1::TaskState& state);

// A verdict quotes only a few tasks, and the last words of a million would fill the status. So an
// attempt keeps those of its first tasks only, counting apart the tasks that failed by themselves,
// those that complained of a peer, and the rest.
class LastWordsBudget {
 public:
  // Takes the texts out of a task's exit if there is no room for them. The error's kind stays.
  void Charge(v1::Exit& exit);

 private:
  std::array<int, 3> left_ = {100, 100, 100};
};

}  // namespace muster
