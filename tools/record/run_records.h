// What `muster run` remembers of each job that it starts, in the launcher's own state directory:
//
//   runs/ID/record   a RunSummary and then a RunRecipe, in the frames of service/storage/record.h
//   runs/ID/blocks/  the blocks of its snapshot, as hard links into blocks/
//   blocks/          each block once, for as long as a run links to it
//
// No server reads these files. A job of `muster join`, or of a launcher elsewhere, has no record.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "service/storage/state_dir.h"
#include "tools/record/record.pb.h"

namespace muster {

struct RunRecord {
  RunSummary summary;
  RunRecipe recipe;
};

// Replaces the record of the job `record.summary.job_id()`.
absl::Status WriteRunRecord(const StateDir& state, const RunRecord& record);
// These return the directory of one run's blocks, and that of all runs' blocks.
std::string RunBlockDirectory(const StateDir& state, const std::string& job_id);
std::string SharedBlockDirectory(const StateDir& state);

// Reads and removes records. It keeps nothing in memory, and is thread-safe.
class RunRecords {
 public:
  // `state_dir` is the value of --state-dir, or empty. A directory that cannot be used has no
  // records, since a job that was found by a ticket needs none.
  explicit RunRecords(const std::string& state_dir);

  // Returns whether anything is kept for that id.
  bool Has(const std::string& job_id) const;
  // Returns nothing if the job has no record, or a damaged one.
  std::optional<RunSummary> Summary(const std::string& job_id) const;

  struct Found {
    StateDir state;
    RunRecord record;
  };
  // Returns the run with that id, or else the latest with that name, or else the only one whose id
  // begins so. Empty means the latest of all.
  absl::StatusOr<Found> Find(const std::string& job) const;

  // Deletes the job's record, if it has one, and the blocks that no other run needs.
  absl::Status Remove(const std::string& job_id) const;

 private:
  absl::StatusOr<std::string> FindId(const std::string& job) const;

  std::vector<StateDir> directories_;
};

// Returns the lines that `muster status` shows of a run.
std::string FormatRunSummary(const RunSummary& run);

}  // namespace muster
