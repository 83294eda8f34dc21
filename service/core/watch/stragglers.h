// Finds the tasks that steadily hold the others up.
#pragma once

#include <vector>

#include "muster/v1/watch.pb.h"

namespace muster {

// In a job whose tasks meet at every step, the slow task is the one that waits least. Returns the
// places in `histories` of the tasks that have waited clearly less than the median task, by more
// than chance explains, and in every period. So one long checkpoint makes no straggler.
std::vector<int> FindStragglers(const std::vector<const v1::WaitHistory*>& histories);

}  // namespace muster
