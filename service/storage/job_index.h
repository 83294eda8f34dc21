// Finds the latest job, or the latest of a name, without reading every job's status.
#pragma once

#include <string>
#include <vector>

#include "service/storage/state_dir.h"

namespace muster {

// This names the index's file in the state directory, and the kind of its one record.
inline constexpr char kEndedJobs[] = "ended-jobs";

// Returns the ids of jobs among which are all that have not ended, and the latest ended one that
// has this name. An empty `name` stands for any.
//
// Where there are many jobs, it keeps the ended ones in the file `ended-jobs`. That is only a
// cache: it is brought up to date whenever the directory of jobs has changed, by whatever means,
// and it is made again if it cannot be read.
std::vector<std::string> CandidateJobIds(const StateDir& state, const std::string& name);

}  // namespace muster
