// The times that an agent and its keepers must agree on.
#pragma once

#include "absl/time/time.h"

namespace muster {

// A process that outlives SIGKILL for this long is named to the user and left behind.
inline constexpr absl::Duration kKillTimeout = absl::Seconds(10);
// A tree that is being killed is searched for new members this often.
inline constexpr absl::Duration kKillInterval = absl::Milliseconds(20);

}  // namespace muster
