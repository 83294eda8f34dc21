// Job files: YAML whose keys are the job options. docs/job-files.md describes them.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "deploy/plan/settings.h"

namespace muster {

// An error names the file and the line, and is INVALID_ARGUMENT or OUT_OF_RANGE.
absl::Status LoadJobFile(const std::string& path, JobSettings& job);
absl::Status ParseJobFile(const std::string& text, absl::string_view file_name, JobSettings& job);

}  // namespace muster
