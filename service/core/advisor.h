#pragma once

#include "service/core/attempt.h"
#include "service/core/journal.h"

namespace muster {

// Tells the user what is worth knowing about a running attempt, and decides nothing.
class Advisor {
 public:
  Advisor(Context& context, const Attempt& attempt, Journal& journal)
      : context_(context), attempt_(attempt), journal_(journal), idle_(context.timers) {}

  void TaskStarted(const Task& task);
  void TaskExited(const Task& task);

 private:
  void ExplainIdling(const Task& finished);

  Context& context_;
  const Attempt& attempt_;
  Journal& journal_;
  Timer idle_;
  bool explained_ = false;
};

}  // namespace muster
