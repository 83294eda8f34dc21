// Finds every error in one stream of a task's output.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "proto/errors/patterns.h"

namespace muster {

// The end of one stream, without colours and redrawn lines.
struct PrintedText {
  std::string text;
  // When the lines from each number on were printed. It is empty if that is not known.
  std::map<size_t, absl::Time> times;
};

// A Python traceback with those that are chained to it, or a message of native code.
struct PrintedError {
  // Its `printed_at` is unset.
  v1::TaskError error;
  absl::Time at;
  // Those of the ErrorPattern that it matches.
  int traits = 0;
  // The traceback reaches the top of the script, so nothing below caught it.
  bool reaches_top = false;
  // PyTorch's "[rank2]: ", which it writes only before an exception that nothing caught.
  std::string rank_prefix;
};

// Returns the errors in the order in which they were printed. It leaves out warnings and what
// Python says that it ignored. Any bytes will do, and the errors' strings are printable and short.
std::vector<PrintedError> FindPrintedErrors(const PrintedText& printed,
                                            const UserPatterns& user_patterns);

}  // namespace muster
