// Makes the tree of a snapshot, from nothing or from that of an earlier job.
#pragma once

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "deploy/code/code.pb.h"
#include "deploy/code/tree/outputs.h"
#include "deploy/code/tree/tree_place.h"

namespace muster {

// This is called for each block of the snapshot in order, and returns its checked bytes. If
// `needed` is false, the tree has those files already, and the result is not used.
using BlockSource =
    std::function<absl::StatusOr<std::string>(const std::string& digest, bool needed)>;

// Returns an empty index if there is none, or one that is damaged or of another version.
TreeIndex ReadTreeIndex(const TreePlace& place);

// Deletes from a swept tree all but the whole parts that the snapshot has too, and returns an index
// of those.
absl::StatusOr<TreeIndex> PruneTree(const TreePlace& place, const TreeIndex& index,
                                    const SweptTree& swept, const Snapshot& snapshot);

// Writes the parts that `kept` lacks, links the host's files, and writes the index.
absl::Status CompleteTree(const TreePlace& place, const std::string& job_id, TreeIndex kept,
                          const Snapshot& snapshot, const BlockSource& blocks);

}  // namespace muster
