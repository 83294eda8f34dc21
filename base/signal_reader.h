// Signals that are read in a loop, with no handler.
#pragma once

#include <vector>

#include "absl/time/time.h"
#include "base/file.h"

namespace muster {

// These apply to this thread and to those that it starts later.
void BlockSignals(const std::vector<int>& signals);
void UnblockSignals(const std::vector<int>& signals);

// Returns the first of these blocked signals to arrive, or 0 if the wait ends without one.
int AwaitSignal(const std::vector<int>& signals, absl::Duration timeout);
// Returns whether the process ignores the signal, as it does SIGHUP under nohup.
bool IsIgnored(int signal);

// Blocks signals, and keeps them for Take(). Make it before any thread, or block them first.
class SignalReader {
 public:
  explicit SignalReader(const std::vector<int>& signals);

  // The descriptor is readable while a signal waits.
  int fd() const { return fd_.get(); }
  // Returns the signals that have come since the last call, and traces who sent each. It does not
  // block.
  std::vector<int> Take() const;

 private:
  Fd fd_;
};

}  // namespace muster
