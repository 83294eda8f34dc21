#include "tools/run/take_code.h"

#include "absl/strings/strip.h"
#include "base/console.h"
#include "base/diagnostics.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "deploy/code/snapshot/take_snapshot.h"
#include "deploy/code/snapshot/use_snapshot.h"
#include "deploy/code/tree/job_tree.h"

namespace muster {
namespace {

std::string DescribeFiles(int64_t count, int64_t bytes) {
  return absl::StrCat(Plural(count, "file"), ", ", HumanBytes(bytes));
}

absl::StatusOr<ProjectFiles> ListWithinLimit(const RunRequest& request, const StateDir& state) {
  ASSIGN_OR_RETURN(ProjectFiles project,
                   ListProjectFiles(request.record.recipe.directory(), state.path()));
  RETURN_IF_ERROR(CheckSnapshotSize(project, request.plan.launch.sync_limit));
  return project;
}

absl::StatusOr<TakenSnapshot> TakeOrReuse(const RunRequest& request, const StateDir& state,
                                          const BlockDirectory& own) {
  const RunRecipe& recipe = request.record.recipe;
  if (!recipe.has_snapshot()) {
    // A killed job's tree may have a later version of a checkpoint that is about to be shipped.
    SweepAbandonedTrees(recipe.directory(), [](const std::string& text) { Say(text); });
    ASSIGN_OR_RETURN(const ProjectFiles project, ListWithinLimit(request, state));
    return TakeSnapshot(recipe.directory(), project, own,
                        BlockDirectory(SharedBlockDirectory(state)));
  }
  absl::StatusOr<TakenSnapshot> reused =
      ReuseSnapshot(recipe.snapshot(), BlockDirectory(request.earlier_blocks), own);
  if (reused.ok()) return reused;
  return absl::DataLossError(absl::StrCat("the earlier snapshot is lost (",
                                          reused.status().message(),
                                          "); add --sync to take a new one"));
}

absl::Status TakeSnapshotFor(RunRequest& request, const std::string& job_id) {
  const LauncherEnv environment = LauncherEnv::Own();
  ASSIGN_OR_RETURN(const std::string destination, SnapshotDestination(request.plan, environment));
  ASSIGN_OR_RETURN(const StateDir state, StateDir::Make(request.state_dir));
  if (request.plan.policy().dry_run()) {
    if (request.record.recipe.has_snapshot()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const ProjectFiles project, ListWithinLimit(request, state));
    Say("the snapshot would have " +
        DescribeFiles(std::ssize(project.files), project.TotalBytes()));
    return absl::OkStatus();
  }
  const BlockDirectory own(RunBlockDirectory(state, job_id));
  const absl::StatusOr<TakenSnapshot> taken = TakeOrReuse(request, state, own);
  if (!taken.ok()) {
    LOG_IF_ERROR(RunRecords(state.path()).Remove(job_id));
    return taken.status();
  }
  UseSnapshot(*taken, destination, job_id, environment, request.plan);
  request.plan.code.set_block_directory(own.path());
  *request.record.recipe.mutable_snapshot() = taken->snapshot;
  const std::string size = DescribeFiles(taken->snapshot.files(), taken->snapshot.bytes());
  request.record.summary.set_snapshot(size);
  const std::string tree = JobTreePath(destination, job_id);
  Say(absl::StrCat("the snapshot has ", size, "; until the job ends, its new files are in ",
                   Printable(absl::StripPrefix(tree, environment.cwd + "/"))));
  return absl::OkStatus();
}

}  // namespace

absl::Status TakeCode(RunRequest& request, const std::string& job_id) {
  if (request.plan.launch.sync) return Annotate(TakeSnapshotFor(request, job_id), "--sync");
  // A rerun's new job file may lack the key.
  request.record.recipe.clear_snapshot();
  return absl::OkStatus();
}

}  // namespace muster
