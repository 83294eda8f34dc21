// How many slots each of a launcher's hosts offers. Placement later decides which
// task takes which; this only sees to it that there are enough, and no idle ones.
#pragma once

#include <vector>

#include "absl/status/status.h"
#include "deploy/plan/settings.h"

namespace muster {

// `hosts` come with the slots that their list gave, and with the spares marked.
// Those that nothing would run on are dropped. The shape gets what follows from
// the slots: the count of a role that fills them, and the default placement.
absl::Status LayOutSlots(const JobSettings& job, v1::Shape& shape, std::vector<PlannedHost>& hosts);

}  // namespace muster
