// A job's events in words.
#pragma once

#include <string>

#include "muster/v1/event.pb.h"

namespace muster {

// One line with no control characters, such as "attempt 0: lost host n2: its control stream closed,
// and it was last heard 30s ago (time-out 30s)". It leaves out the event's time and its job.
std::string DescribeEvent(const v1::Event& event);

}  // namespace muster
