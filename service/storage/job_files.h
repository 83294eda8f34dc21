// A job's directory and status file, by which it can be found and read with no
// server running.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "muster/v1/job.pb.h"
#include "service/storage/state_dir.h"

namespace muster {

struct StoredJob {
  // Whether the job belongs to the standing server, and not to an embedded one.
  bool standing = false;
  v1::JobStatus status;
};

// Replaces the status file, with no fsync.
absl::Status WriteStoredJob(const StateDir& state, StoredJob job);
// With `brief`, the tasks and hosts are not even read. Fails with NOT_FOUND if
// there is no status file, and with DATA_LOSS if it is damaged.
absl::StatusOr<StoredJob> ReadStoredJob(const StateDir& state, const std::string& id, bool brief);

// Returns the ids that have a directory, in no order.
std::vector<std::string> StoredJobIds(const StateDir& state);
// Deletes the job's directory, if there is one.
absl::Status RemoveStoredJob(const StateDir& state, const std::string& id);

// Removes a job of a standing server that is not running. It leaves a mark, by which that server
// removes the job from its database when it next starts.
absl::Status RemoveBehindServer(const StateDir& state, const std::string& id);
// Returns the ids that have such a mark. RemoveStoredJob() takes the mark away.
std::vector<std::string> MarkedRemovals(const StateDir& state);

}  // namespace muster
