// The three formats in which CPython maps instructions to lines.
#pragma once

#include <cstdint>

#include "absl/strings/string_view.h"

namespace muster::inspect {

// Returns the line of the instruction at `offset` bytes into code of Python 3.`minor`, or 0 if it
// has none. A negative offset means that the code has not started. The table may hold any bytes.
int LineOfInstruction(int minor, absl::string_view table, int first_line, int64_t offset);

}  // namespace muster::inspect
