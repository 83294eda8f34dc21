// The words after the options, where they are arguments for a job file's command.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "deploy/plan/settings.h"

namespace muster {

// Whether the words cannot be a command: the first is an option, or else all are options, their
// values, or settings such as lr=0.1.
bool AreOnlyArguments(const std::vector<std::string>& words);

// Adds the words to the job's command and to those of its workers. Fails if there is no such
// command, or if one is a script that does not say where they go.
absl::Status AppendArguments(const std::vector<std::string>& words, JobSettings& job);

}  // namespace muster
