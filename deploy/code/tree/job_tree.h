// The directory in which the tasks of a job with --sync run. It lies inside their working
// directory, so hosts that share that share the tree, and outputs get there by a rename:
//
//   .muster/ID/NAME/    the tree: the snapshot, links to the host's other files, and new outputs.
//                       NAME is that of the working directory. After the job, links to its outputs.
//   .muster/ID.lock     see tree_lock.h. It is there from before the tree until after its sweep.
//   .muster/ID.draft/   a tree that is being built or deleted. No task ever runs there.
//   .muster/idle/       the tree of an ended job, which the next job takes and brings up to date
//   .muster/cache/      blocks
//   .muster/outputs, replaced/, unplaced/    see outputs.h
//
// Everything here blocks on the file system, and on other processes that build or sweep the tree.
#pragma once

#include <functional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "deploy/code/code.pb.h"
#include "deploy/code/tree/build_tree.h"
#include "deploy/code/tree/tree_lock.h"

namespace muster {

// Outputs that take longer to move are left to the next job in the directory.
inline constexpr absl::Duration kMoveOutputsTimeout = absl::Minutes(1);

// Receives what the user should know about a job's outputs.
using OutputNote = std::function<void(const std::string& text)>;

// `directory` is absolute and normal, and not "/".
std::string JobTreePath(const std::string& directory, const std::string& job_id);
std::string BlockCachePath(const std::string& directory);

// Sweeps the trees in `directory` whose jobs were killed before they could do so.
void SweepAbandonedTrees(const std::string& directory, const OutputNote& note);

// One agent's hold on its job's tree.
class JobTree {
 public:
  // Makes the working directory if need be, and waits until no other host is building the tree.
  static absl::StatusOr<JobTree> Open(const std::string& directory, const std::string& job_id,
                                      OutputNote note);

  // Returns whether another agent has built the tree. If not, Build() must come before Use().
  bool built() const { return built_; }
  // The tree gets its name only when it is whole.
  absl::Status Build(const Snapshot& snapshot, const BlockSource& blocks) const;
  // Keeps the tree from being swept, until Leave() or the end of this process.
  absl::Status Use() { return lock_.BeginUse(); }
  // Call it last, when this host's tasks have ended. The last user to leave sweeps the tree. Once
  // the whole job has ended, a user that does not leave, as on a lost host, gets only a moment.
  void Leave(bool job_ended);

 private:
  JobTree(std::string directory, std::string job_id, TreeLock lock, bool built, OutputNote note)
      : directory_(std::move(directory)),
        job_id_(std::move(job_id)),
        lock_(std::move(lock)),
        built_(built),
        note_(std::move(note)) {}

  std::string directory_;
  std::string job_id_;
  TreeLock lock_;
  bool built_;
  OutputNote note_;
};

}  // namespace muster
