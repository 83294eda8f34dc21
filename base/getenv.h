#pragma once

#include <cstdlib>
#include <string>

namespace muster {

// An environment variable's value. Empty if it is unset.
inline std::string GetEnv(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace muster
