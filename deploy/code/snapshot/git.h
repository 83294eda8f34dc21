#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace muster {

// Asks the installed git about paths. Each call blocks until git has ended.
class Git {
 public:
  // `scratch` is an empty directory, which stays the caller's.
  explicit Git(std::string scratch) : scratch_(std::move(scratch)) {}

  // Returns the paths under `directory` that are tracked, or else not ignored, and relative to it.
  // Some may not exist, and a nested repository is one path. `more_rules` are lines as of a
  // .gitignore in `directory`, and override all others.
  absl::StatusOr<std::vector<std::string>> ListFiles(const std::string& directory,
                                                     const std::vector<std::string>& more_rules);
  // Returns those of the paths that the rules in a file ignore. A directory's path ends with "/".
  absl::StatusOr<std::vector<std::string>> Ignored(const std::string& rule_file,
                                                   const std::vector<std::string>& paths);

 private:
  // Returns the output, split at each zero byte. FAILED_PRECONDITION means that git finds no
  // repository in `directory` that it may use.
  absl::StatusOr<std::vector<std::string>> Run(const std::string& directory,
                                               const std::vector<std::string>& arguments,
                                               const std::string& input = "") const;
  absl::StatusOr<std::vector<std::string>> ListTracked(const std::string& directory,
                                                       const std::vector<std::string>& rules) const;
  // Returns the directory of a repository that has no file.
  absl::StatusOr<std::string> EmptyRepository();

  const std::string scratch_;
  bool has_empty_repository_ = false;
};

}  // namespace muster
