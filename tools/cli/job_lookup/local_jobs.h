// The jobs of a state directory: on its standing server, on their embedded
// servers, or only in their files. `state_dir` is --state-dir, and may be empty.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "muster/v1/job.pb.h"
#include "proto/ticket.h"
#include "service/storage/state_dir.h"
#include "tools/cli/job_lookup/job_choice.h"

namespace muster {

struct LocalJob {
  StateDir state;
  // Whether the job belongs to the standing server, whether or not that runs.
  bool standing = false;
  // The status has no tasks and no hosts.
  v1::JobStatus status;
  // The ticket of the live server that has the job, if there is one.
  std::optional<Ticket> server;
};

// `job` is an id, a name, or empty.
absl::StatusOr<LocalJob> FindLocalJob(const std::string& state_dir, const std::string& job,
                                      JobUse use = JobUse::kView);
// Reads the status, with tasks and hosts, of a job that has no live server. If its file is damaged,
// the status holds little but the id, which is enough to read the log.
v1::JobStatus ReadWholeStatus(const LocalJob& job);
// Returns a ticket for each server that runs on the directory, and answers.
std::vector<Ticket> LocalServers(const std::string& state_dir);
// These do the work of Locator::List() and Locator::Remove() where there is no ticket.
absl::StatusOr<std::vector<v1::JobStatus>> ListLocalJobs(const std::string& state_dir);
absl::StatusOr<std::string> RemoveLocalJob(const std::string& state_dir, const std::string& job);

}  // namespace muster
