// Signals that are read in a loop, with no handler.
#pragma once

#include <vector>

#include "base/file.h"

namespace muster {

// Blocks signals for good, in this thread and those that it starts later.
void BlockSignals(const std::vector<int>& signals);
// Whether the process ignores the signal, as it does SIGHUP under nohup.
bool IsIgnored(int signal);

// Blocks signals, and keeps them for Take(). Make it before any thread, or block them first.
class SignalReader {
 public:
  explicit SignalReader(const std::vector<int>& signals);

  // Readable while a signal waits.
  int fd() const { return fd_.get(); }
  // Those that have come since the last call. Does not block.
  std::vector<int> Take() const;

 private:
  Fd fd_;
};

}  // namespace muster
