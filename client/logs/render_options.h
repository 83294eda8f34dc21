#pragma once

#include <unistd.h>

#include "absl/time/time.h"

namespace muster {

// How tasks' output is shown, and where.
struct RenderOptions {
  enum Format {
    // "[role:index] line", stdout to `out` and stderr to `err`.
    kText,
    // The bytes as they are, stdout to `out` and stderr to `err`.
    kRaw,
    // One object a line, all to `out`.
    kJson,
  };
  Format format = kText;
  // For kText: what a line's prefix names.
  enum Prefix { kTask, kHost, kBoth };
  Prefix prefix = kTask;
  // For kText: put the time before each line.
  bool timestamps = false;
  // For kText: show a line that several tasks print once, up to `fold_window` late.
  bool fold = false;
  absl::Duration fold_window = absl::Seconds(1);
  // Send the tasks' stderr to `out` too.
  bool merge_streams = false;
  int out = STDOUT_FILENO;
  int err = STDERR_FILENO;
};

}  // namespace muster
