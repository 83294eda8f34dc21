// Moves what a job has made in its tree to the working directory.
//
// No file of the user's or of the job's is ever lost, wherever this is interrupted: each step is a
// rename that replaces nothing. Where both have a file at one path, and the two differ:
// - The job's takes the place, and the other goes to .muster/replaced/ID, if nobody has changed
//   that file since the start, and the job was given it, as a link or in the snapshot, or an
//   earlier job has made it. So the next run finds the latest checkpoint.
// - It does so too if the job was given a link to that file, and wrote its own after that file's
//   last change. The later write wins, as it would without a snapshot.
// - Otherwise the user's stays, and the job's goes beside it as NAME.muster-ID.
// An output that cannot go there either, as for want of permission, goes to .muster/unplaced/ID.
#pragma once

#include <string>
#include <vector>

#include "deploy/code/code.pb.h"
#include "deploy/code/tree/tree_place.h"

namespace muster {

struct SweptTree {
  // The snapshot's files that are still as they were written, and the directories that remain.
  PathSet intact_files;
  PathSet directories;
  // The paths that were moved to their places.
  std::vector<std::string> moved;
  // What the user should know, such as where a file went instead.
  std::vector<std::string> notes;
  // Whether the tree now holds nothing but intact files and Python's caches, so may be deleted.
  bool is_clean = true;
};

// Moves the outputs, and removes the links to the host's files. No task may be running in the tree.
// If the index is lost, an empty one will do. An empty `job_id` means a tree that no job has used
// since it was swept, so a shipped file that has changed is damaged, and no output.
SweptTree SweepTree(const TreePlace& place, const TreeIndex& index, const std::string& job_id);

// Returns the paths that jobs have moved into the working directory.
PathSet ReadOutputList(const TreePlace& place);

}  // namespace muster
