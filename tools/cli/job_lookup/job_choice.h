// Which job is meant by a name that several have, or by no name at all.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "muster/v1/job.pb.h"

namespace muster {

// What a command will do with the job.
enum class JobUse {
  // A name means its latest live job, and no name means the latest job.
  kView,
  // Either means the one live job that fits. To stop the wrong one costs a training run.
  kChange,
  // Either means the latest job, live or not.
  kRemove,
};

// Whether a live job is preferred to a later one that has ended.
inline bool PrefersLiveJob(JobUse use, const std::string& name) {
  return use == JobUse::kChange || (use == JobUse::kView && !name.empty());
}

// Returns the id of the one that is meant, or nothing if `live` is empty. It holds the live jobs
// that fit `name`, oldest first. Where there are several, this fails or says on stderr which it
// took.
absl::StatusOr<std::string> ChooseLiveJob(const std::vector<v1::JobStatus>& live,
                                          const std::string& name, JobUse use);

// Whether a word that is no job's name or id could be the start of an id.
bool MayBeIdPrefix(const std::string& word);
// Returns the one id among `jobs` that starts with `prefix`, or nothing if none does. It fails,
// listing them, if several do, and also if the prefix is too short for that `use`.
absl::StatusOr<std::string> CompleteJobId(const std::vector<v1::JobStatus>& jobs,
                                          const std::string& prefix, JobUse use);

}  // namespace muster
