#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "client/agent/plan.pb.h"

namespace muster {

// The surroundings in which `run` or `join` was called.
struct LauncherEnv {
  // This process's.
  static LauncherEnv Own();

  // Empty if the variable is not set.
  absl::string_view Get(absl::string_view name) const;
  // Unset unless the variable holds a number from 0 up.
  std::optional<int> GetCount(absl::string_view name) const;
  // The variables that go to other hosts: all but those that belong to one host,
  // one login or one enclosing task.
  std::vector<Variable> Portable() const;

  // NAME=VALUE.
  std::vector<std::string> variables;
  std::string hostname;
  // As the user's shell spells it. Empty if it has been removed.
  std::string cwd;
};

}  // namespace muster
