// Finds the processes of a task for which a signal is meant: the programs that handle it, seen
// through the shells and wrappers that started them. Their own children, such as a DataLoader's
// workers, are left out.
#pragma once

#include <sys/types.h>

#include <vector>

#include "client/keeper/process_tree.h"

namespace muster {

enum class SignalPurpose { kStop, kRelay };

struct SignalRecipients {
  struct Program {
    pid_t pid = 0;
    // A shell's background job ignores SIGINT, so it is stopped with SIGTERM instead.
    int signal = 0;
  };
  // This is empty if no program handles the signal.
  std::vector<Program> programs;
  // The programs' ancestors that only wait for them, and would then run their next command.
  std::vector<pid_t> shells;
  // The processes that pass the programs' output on or serve them, such as `tee`, `conda run` and
  // torchrun. They end by themselves when the programs have.
  std::vector<pid_t> servants;
};

// `tree` holds the process `command` and its descendants, and may hold others. It reads /proc.
SignalRecipients FindRecipients(const std::vector<Process>& tree, pid_t command, int signal,
                                SignalPurpose purpose);

}  // namespace muster
