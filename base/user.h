// Users' names, for showing. A name that is not printable is made so.
#pragma once

#include <sys/types.h>

#include <string>

namespace muster {

// Returns the user's name, or else the number. A static binary cannot use the host's name service,
// so this runs `id` and waits for it.
std::string UserName(uid_t uid);
// Returns USER, or UserName() of this process if that is not set.
std::string OwnUserName();

}  // namespace muster
