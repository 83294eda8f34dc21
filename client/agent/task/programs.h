#pragma once

#include <string>

#include "client/agent/plan.pb.h"

namespace muster {

// Returns the role's own program, or else the one without a role, or else null.
inline const Program* FindProgram(const AgentPlan& plan, const std::string& role) {
  for (const std::string& name : {role, std::string()}) {
    for (const Program& program : plan.programs()) {
      const bool runs = !program.argv().empty() || !program.shell_command().empty();
      if (program.role() == name && runs) return &program;
    }
  }
  return nullptr;
}

}  // namespace muster
