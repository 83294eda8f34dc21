// The rules for a job's name, shape and policy, shared by launchers and server.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "muster/v1/job.pb.h"

namespace muster {

// A job's name may have these beside letters and digits. A ticket is split at spaces and slashes,
// and a shell reads none of these as anything but text.
inline constexpr absl::string_view kJobNamePunctuation = "._-=,+";

absl::Status CheckJobName(absl::string_view name);
absl::Status CheckJobId(absl::string_view id);
absl::Status CheckRoleName(absl::string_view name);
absl::Status CheckShape(const v1::Shape& shape);
absl::Status CheckPolicy(const v1::Policy& policy);
v1::Policy WithDefaults(v1::Policy policy);

// The role's place in the shape, or -1.
int FindRole(const v1::Shape& shape, absl::string_view name);
bool IsRanked(const v1::Role& role);
// The places of all the roles, in the order in which ranks are given: `chief`
// or `master`, the other ranked roles, then those without ranks.
std::vector<int> RankOrder(const v1::Shape& shape);
// The fewest tasks with which the role can run.
int LeastCount(const v1::Role& role);
// Whether any role asks for devices; or for devices, CPUs or memory.
bool WantsDevices(const v1::Shape& shape);
bool WantsResources(const v1::Shape& shape);

// Compares by value. A least count that is left out equals the one that it stands for.
bool SameShape(const v1::Shape& a, const v1::Shape& b);
// Returns text such as "ps=1:service worker=4 on 2 nodes".
std::string DescribeShape(const v1::Shape& shape);

}  // namespace muster
