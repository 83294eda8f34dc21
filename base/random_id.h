#pragma once

#include <string>

namespace muster {

// `bytes` bytes from the kernel's generator, in hex: fit for secrets, and safe
// across fork.
std::string RandomId(int bytes = 16);

}  // namespace muster
