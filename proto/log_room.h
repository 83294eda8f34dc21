// How much room logs may take, so that a job's checkpoints still fit beside them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace muster {

// A disk, or a quota on it. In bytes.
struct SpaceLimit {
  int64_t size = 0;
  int64_t free = 0;
};

// Returns the limits that the kernel knows for the file `fd` in `directory`: the disk's or the
// directory's project quota, and the quotas of the file's user and group. A soft quota counts as
// the limit, since it turns into one after its grace.
std::vector<SpaceLimit> SpaceLimitsOf(int fd, const std::string& directory);

// Returns how much more a log of `log_size` bytes may grow before any of the limits is down to its
// floor of free space: 5% of its size, and at most 4 GiB. A log that is tiny beside the floor may
// always grow.
int64_t RoomForLogs(const std::vector<SpaceLimit>& limits, int64_t log_size);

}  // namespace muster
