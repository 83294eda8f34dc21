#pragma once

#include <string>

#include "muster/v1/job.pb.h"

namespace muster {

// For a task that was told to stop and did not end as told, returns words such as "exited 1 while
// stopping" or "killed after the grace". For any other it returns "".
std::string DescribeUncleanStop(const v1::Exit& exit);

}  // namespace muster
