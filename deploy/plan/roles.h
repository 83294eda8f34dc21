// Turns the settings for the job and its roles into a shape and programs.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "deploy/plan/launcher_env.h"
#include "deploy/plan/settings.h"

namespace muster {

// Returns the kind that the role was given, or else the one that its name implies.
v1::Role::Kind KindOf(const RoleSettings& role);

// Takes the roles whose count is 0 out of the job. Fails if that leaves none.
absl::Status DropEmptyRoles(JobSettings& job);

// Returns the part of a plan that does not depend on hosts. With no role declared, the
// job is one of workers that fill the slots.
absl::StatusOr<AgentPlan> MakeCommonPlan(const JobSettings& job, const LauncherEnv& environment,
                                         bool needs_command);

// Spreads every role for which the user has not chosen a placement.
void SpreadByDefault(const JobSettings& job, v1::Shape& shape);

// Checks a plan whose shape is final.
absl::Status CheckCommonPlan(const AgentPlan& plan);
// Fails if the shape cannot have the task. A role that fills the slots can have any index.
absl::Status CheckTaskExists(const v1::TaskId& task, const v1::Shape& shape);

// Whether the role asks for devices, CPUs or memory.
bool HasResources(const v1::Role& role);

// Whether the role gets slots of its own beside those that the user counted. A
// sidecar does, and so does a role without ranks where slots stand for GPUs.
bool NeedsExtraSlots(const JobSettings& job, const v1::Role& role);

// Resolves `path` from the launcher's directory, or from its home after "~/".
std::string ResolvePath(const std::string& path, const LauncherEnv& environment);

}  // namespace muster
