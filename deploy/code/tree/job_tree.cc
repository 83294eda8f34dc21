#include "deploy/code/tree/job_tree.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/diagnostics.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/code/tree/host_links.h"
#include "proto/shape.h"

namespace muster {
namespace {

constexpr char kLockSuffix[] = ".lock";
constexpr char kDraftSuffix[] = ".draft";
constexpr char kIdleName[] = "idle";
constexpr absl::Duration kOtherUsersTimeout = absl::Seconds(1);

TreePlace PlaceIn(const std::string& directory, const std::string& root_name) {
  return {directory, absl::StrCat(directory, "/", kOwnDirectory, "/", root_name)};
}

// Whoever owns that directory chooses the code that runs.
bool IsOwnDirectory(const std::string& path) {
  struct stat info {};
  return lstat(path.c_str(), &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid();
}

absl::Status MakeOwnDirectory(const std::string& directory) {
  const std::string own = JoinPath(directory, kOwnDirectory);
  // If this fails, so does the next call.
  std::error_code ignored;
  std::filesystem::create_directories(directory, ignored);
  RETURN_IF_ERROR(MakeDirectories(own));
  if (!IsOwnDirectory(own)) {
    return absl::PermissionDeniedError(
        Printable(own) +
        " must be a directory of your own, but is a link, a file or another user's; move it away, "
        "or choose another place with --cwd");
  }
  RETURN_IF_ERROR(MakeDirectories(BlockCachePath(directory)));
  const std::string ignore_file = own + "/.gitignore";
  return PathExists(ignore_file) ? absl::OkStatus() : ReplaceFile(ignore_file, "*\n");
}

absl::Status RenameRoot(const TreePlace& from, const TreePlace& to) {
  if (rename(from.root.c_str(), to.root.c_str()) == 0) return absl::OkStatus();
  return ErrnoError("cannot rename ", Printable(from.root));
}

// After an agent was killed, its tasks have their grace, and may still write a checkpoint.
bool HasTasksOnThisHost(const std::string& job_id) {
  const std::string mark = absl::StrCat("MUSTER_JOB=", job_id) + '\0';
  return std::ranges::any_of(ListDirectory("/proc"), [&](const DirectoryEntry& process) {
    if (!absl::ascii_isdigit(process.name[0])) return false;
    // A process that cannot be read has ended, or is another user's.
    const std::string variables = ReadFile("/proc/" + process.name + "/environ").value_or("");
    return absl::StrContains(variables, mark) && absl::StrContains(variables, "MUSTER_ATTEMPT=");
  });
}

// Programs store absolute paths in checkpoints and links, which should still lead to the outputs.
absl::Status LinkToOutputs(const TreePlace& place, const std::vector<std::string>& moved) {
  PathSet names;
  for (const std::string& path : moved) names.insert(path.substr(0, path.find('/')));
  names.erase("..");
  for (const std::string& name : names) {
    RETURN_IF_ERROR(MakeDirectories(place.tree()));
    RETURN_IF_ERROR(LinkToHost(place, name));
  }
  return absl::OkStatus();
}

// Moves the job's outputs to the working directory, and takes the tree away. The caller has the
// right to change it, by `lock`. With `leave_links`, links to the outputs take its place. If this
// fails, the tree still holds outputs.
absl::Status RetireTree(const std::string& directory, const std::string& job_id,
                        const TreeLock& lock, bool leave_links, const OutputNote& note) {
  TreePlace place = PlaceIn(directory, job_id);
  const TreePlace draft = PlaceIn(directory, job_id + kDraftSuffix);
  RETURN_IF_ERROR(RemoveAll(draft.root));
  if (!PathExists(place.root)) return absl::OkStatus();
  const TreeIndex index = ReadTreeIndex(place);
  if (!index.directory().empty()) place.name = std::string(LastName(index.directory()));
  const SweptTree swept = SweepTree(place, index, job_id);
  for (const std::string& text : swept.notes) note(text);
  if (!swept.is_clean) return absl::DataLossError("not all outputs could be moved");
  // A lost host may still write to the tree. The rename fails if there is an idle tree already.
  if (index.parts().empty() || lock.HasUsers() ||
      !RenameRoot(place, PlaceIn(directory, kIdleName)).ok()) {
    RETURN_IF_ERROR(RenameRoot(place, draft));
    LOG_IF_ERROR(RemoveAll(draft.root));
  }
  if (leave_links) LOG_IF_ERROR(LinkToOutputs(place, swept.moved));
  return absl::OkStatus();
}

// If the tree cannot be retired, its lock file stays, so that the next job tries again.
void RetireAndUnlock(const std::string& directory, const std::string& job_id, const TreeLock& lock,
                     const OutputNote& note) {
  const absl::Status status = RetireTree(directory, job_id, lock, /*leave_links=*/true, note);
  LOG_IF_ERROR(status);
  if (status.ok()) lock.RemoveFile();
}

// Takes the idle tree as the draft, if there is one, and returns the parts that are of use.
absl::StatusOr<TreeIndex> ReuseIdleTree(const TreePlace& draft, const Snapshot& snapshot) {
  if (!RenameRoot(PlaceIn(draft.directory, kIdleName), draft).ok()) return TreeIndex();
  const TreeIndex index = ReadTreeIndex(draft);
  if (LastName(index.directory()) != draft.name) {
    return absl::DataLossError("its index is missing, or is that of another directory");
  }
  const SweptTree swept = SweepTree(draft, index, "");
  if (!swept.is_clean) return absl::DataLossError("it cannot be swept");
  return PruneTree(draft, index, swept, snapshot);
}

}  // namespace

std::string JobTreePath(const std::string& directory, const std::string& job_id) {
  return PlaceIn(directory, job_id).tree();
}

std::string BlockCachePath(const std::string& directory) {
  return JoinPath(directory, JoinPath(kOwnDirectory, "cache"));
}

void SweepAbandonedTrees(const std::string& directory, const OutputNote& note) {
  const std::string own = JoinPath(directory, kOwnDirectory);
  if (!IsOwnDirectory(own)) return;
  for (const DirectoryEntry& entry : ListDirectory(own)) {
    absl::string_view stem = entry.name;
    if (!absl::ConsumeSuffix(&stem, kLockSuffix) || !CheckJobId(stem).ok()) continue;
    const std::string job_id(stem);
    // It waits for another host's sweep, whose outputs this job may need, but not for a build.
    const absl::StatusOr<TreeLock> lock =
        TreeLock::Acquire(JoinPath(own, entry.name), PathExists(JoinPath(own, job_id)));
    if (!lock.ok()) VLOG(1) << lock.status();
    if (!lock.ok() || lock->HasUsers() || HasTasksOnThisHost(job_id)) continue;
    VLOG(1) << "sweeping the abandoned tree of job " << job_id;
    RetireAndUnlock(directory, job_id, *lock, note);
  }
}

absl::StatusOr<JobTree> JobTree::Open(const std::string& directory, const std::string& job_id,
                                      OutputNote note) {
  RETURN_IF_ERROR(MakeOwnDirectory(directory));
  const TreePlace place = PlaceIn(directory, job_id);
  ASSIGN_OR_RETURN(TreeLock lock, TreeLock::Acquire(place.root + kLockSuffix, /*wait=*/true));
  // What an earlier agent of this job has left may not have survived a power cut.
  const bool built = lock.HasUsers();
  if (!built) RETURN_IF_ERROR(RetireTree(directory, job_id, lock, /*leave_links=*/false, note));
  return JobTree(directory, job_id, std::move(lock), built, std::move(note));
}

absl::Status JobTree::Build(const Snapshot& snapshot, const BlockSource& blocks) const {
  const TreePlace draft = PlaceIn(directory_, job_id_ + kDraftSuffix);
  absl::StatusOr<TreeIndex> kept = ReuseIdleTree(draft, snapshot);
  if (!kept.ok()) {
    LOG(WARNING) << "not using the idle tree: " << kept.status().message();
    RETURN_IF_ERROR(RemoveAll(draft.root));
    kept = TreeIndex();
  }
  absl::Status status = CompleteTree(draft, job_id_, *std::move(kept), snapshot, blocks);
  if (status.ok()) status = RenameRoot(draft, PlaceIn(directory_, job_id_));
  if (!status.ok()) LOG_IF_ERROR(RemoveAll(draft.root));
  return status;
}

void JobTree::Leave(bool job_ended) {
  TreeLock lock = std::move(lock_);
  absl::Status status = lock.EndUse();
  if (status.ok() && lock.HasUsers()) {
    if (!job_ended) return;
    status = lock.AwaitUsers(kOtherUsersTimeout);
  }
  LOG_IF_ERROR(status);
  if (status.ok() && lock.HasFile()) RetireAndUnlock(directory_, job_id_, lock, note_);
}

}  // namespace muster
