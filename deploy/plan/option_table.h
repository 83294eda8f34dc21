// The one table of job options. An option's long name is its key in a job file.
// The options write to the settings given, which must outlive them.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/option.h"
#include "deploy/plan/settings.h"

namespace muster {

// These return the options of both `run` and `join`, of `run` alone, and of `join` alone.
std::vector<Option> SharedOptionTable(JobSettings& job);
std::vector<Option> RunOptionTable(JobSettings& job);
std::vector<Option> JoinOptionTable(JobSettings& job);

// Returns the keys of a job file, beside `command` and `roles`: the first two lists.
std::vector<Option> JobKeyTable(JobSettings& job);
// Returns the keys of one of its roles, beside `command`.
std::vector<Option> RoleKeyTable(RoleSettings& role);

// Finds or adds the role. Fails if it is already `declared`.
absl::StatusOr<RoleSettings*> DeclareRole(JobSettings& job, const std::string& name);

}  // namespace muster
