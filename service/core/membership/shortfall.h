// Says who a gathering job is waiting for, by placing it as if they were there.
#pragma once

#include <string>

#include "service/core/membership/roster.h"

namespace muster {

struct Shortfall {
  // These count workers and services.
  int wanted = 0;
  int registered = 0;
  // Such as "14/16 registered, missing: worker:6-7 (n4)".
  std::string text;
  // The job waits for nothing but resources that others have.
  bool only_resources = false;
};

// Costs O(tasks).
Shortfall FindShortfall(const record::Job& job, const Roster& roster);

}  // namespace muster
