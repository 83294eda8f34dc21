#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/agent/plan.pb.h"

namespace muster {

// The variables, host and directory with which `run` or `join` was called.
struct LauncherEnv {
  // Returns those of this process, without the marks of a Slurm step that it is not in.
  static LauncherEnv Own();

  // Returns the variable's value, which is empty if it is not set.
  absl::string_view Get(absl::string_view name) const;
  // Returns nothing unless the variable holds a number from 0 up.
  std::optional<int> GetCount(absl::string_view name) const;
  // Returns the variables that go to other hosts: all but those that belong to one host,
  // one login or one enclosing task.
  std::vector<Variable> Portable() const;
  // Returns a warning for each mask of devices that stays behind, unless all the roles set their
  // own.
  std::vector<std::string> DescribeDroppedMasks(const AgentPlan& plan) const;

  // Each is NAME=VALUE.
  std::vector<std::string> variables;
  std::string hostname;
  // The directory as the user's shell spells it, or empty if it has been removed.
  std::string cwd;
  // Returns what `scontrol --details show job ID` prints. NOT_FOUND means that there is no
  // scontrol.
  std::function<absl::StatusOr<std::string>(const std::string& id)> show_slurm_job =
      [](const std::string&) { return absl::NotFoundError("there is no scontrol"); };
};

}  // namespace muster
