// Which files of a directory belong in its snapshot.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace muster {

struct ProjectFile {
  std::string path;
  int64_t size = 0;
  // That of a regular file or a link.
  mode_t mode = 0;
};

struct ProjectFiles {
  int64_t TotalBytes() const;

  // Both are sorted by path.
  std::vector<ProjectFile> files;
  std::vector<std::string> empty_directories;
};

// Returns the files that git tracks or would offer to add, those of submodules and other nested
// repositories too, less what .musterignore names. Outside a repository, git still reads the
// .gitignore files. Nothing under `state_dir` is listed, and that must not be `directory` itself.
// This runs git and waits for it.
absl::StatusOr<ProjectFiles> ListProjectFiles(const std::string& directory,
                                              const std::string& state_dir);

}  // namespace muster
