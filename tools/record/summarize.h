// Turns what a user typed into what may be shown of it.
#pragma once

#include "deploy/plan/launcher_env.h"
#include "deploy/plan/plan.h"
#include "tools/record/record.pb.h"

namespace muster {

// Returns the summary of a run, without its id, user, snapshot and commit. These are masked: the
// values of --env, those of the launcher's variables whose names sound secret, as HF_TOKEN does,
// whatever a command assigns to such a name, the value of an option such as --token, and the
// password in a URL.
RunSummary SummarizeRun(const RunRecipe& recipe, const Plan& plan, const LauncherEnv& environment);

}  // namespace muster
