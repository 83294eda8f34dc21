// What a user should do about a command that cannot be run.
#pragma once

#include <string>

namespace muster {

// `error` is the errno with which exec refused `program` in the directory `cwd`, which is empty for
// the caller's own. Returns an empty string if there is no advice to give.
std::string LaunchAdvice(int error, const std::string& program, const std::string& cwd);

}  // namespace muster
