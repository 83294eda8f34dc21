// The file in which torch's `@record` decorator leaves a task's last exception.
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace muster {

// The exception's message, printable and at most 4 KiB. A file of another form is
// quoted as it is.
std::string ErrorFileMessage(absl::string_view json);

}  // namespace muster
