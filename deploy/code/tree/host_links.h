// Lets a job's tree show what the host has and the snapshot has not, such as data/ and .venv.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "deploy/code/code.pb.h"
#include "deploy/code/tree/tree_place.h"

namespace muster {

// Makes one path of the tree a link to the host's own, with that one's time.
absl::Status LinkToHost(const TreePlace& place, const std::string& path);

// Makes a link in the tree for each such path, and for each neighbour of the working directory, and
// adds them to the index, which has the snapshot's files. A shipped link that leads nowhere on this
// host gives way to what the host has at its path. So does a shipped file that this job has
// replaced in an earlier tree, as before its host was lost and taken back.
//
// The host may have an old copy of the project. So a Python module or package is linked only if an
// ignore file names it, or a job has made it. Otherwise it could be imported in place of new code.
absl::Status LinkHostFiles(const TreePlace& place, const std::string& job_id, TreeIndex& index);

}  // namespace muster
