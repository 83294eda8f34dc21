// What a user should do about a command that cannot be run.
#pragma once

#include <string>

namespace muster {

// For the errno with which exec refused `program` in the directory `cwd`, which is
// empty for the caller's own. Empty if nothing is known.
std::string LaunchAdvice(int error, const std::string& program, const std::string& cwd);

}  // namespace muster
