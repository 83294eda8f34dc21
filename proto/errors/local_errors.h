// Recognises the errors of a task that concern no peer, and on which the server acts.
#pragma once

#include "absl/strings/string_view.h"

namespace muster {

// Whether the text says that a command is missing or is no program. It is false for what may be
// over at the next try, such as a lack of processes or an error of the storage.
bool SaysNoSuchProgram(absl::string_view text);

// Whether it says that a disk or a quota is full.
bool SaysDiskIsFull(absl::string_view text);

// Whether it says that Python's input() or its debugger found stdin at its end.
bool SaysInputIsMissing(absl::string_view text);

}  // namespace muster
