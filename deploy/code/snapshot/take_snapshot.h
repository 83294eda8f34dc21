// Packs a directory's files into blocks, which the launcher keeps for the hosts and for a rerun.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "deploy/code/blocks.h"
#include "deploy/code/code.pb.h"
#include "deploy/code/paths.h"
#include "deploy/code/snapshot/list_files.h"

namespace muster {

struct TakenSnapshot {
  Snapshot snapshot;
  // The paths of its files.
  PathSet paths;
};

// Fails with OUT_OF_RANGE, and names the largest files, if all of them have more than `limit`
// bytes. 0 is no limit.
absl::Status CheckSnapshotSize(const ProjectFiles& project, int64_t limit);

// Reads the files, and puts their blocks into `own`. A block that `shared` has is linked from
// there, and any other is linked into it. Equal files give equal blocks, whatever their times, and
// an edit changes only the block that has the file, and seldom the next.
absl::StatusOr<TakenSnapshot> TakeSnapshot(const std::string& directory,
                                           const ProjectFiles& project, const BlockDirectory& own,
                                           const BlockDirectory& shared);

// Checks the blocks of an earlier snapshot, and puts them into `own` too.
absl::StatusOr<TakenSnapshot> ReuseSnapshot(const Snapshot& snapshot, const BlockDirectory& earlier,
                                            const BlockDirectory& own);

}  // namespace muster
