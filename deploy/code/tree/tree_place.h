#pragma once

#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "deploy/code/paths.h"

namespace muster {

// The index lies beside the tree under this name.
inline constexpr char kTreeIndexName[] = ".muster-index";

// Where a tree is, and the directory for which it stands. The tree's parent stands for that
// directory's parent, so a path within the tree may also be "../NAME".
struct TreePlace {
  std::string tree() const { return JoinPath(root, name); }
  std::string index() const { return JoinPath(root, kTreeIndexName); }
  // These turn a path within the tree into that of the job's view, and that of the real file.
  std::string InTree(absl::string_view path) const {
    return absl::StartsWith(path, "../") || path == ".." ? absl::StrCat(root, path.substr(2))
                                                         : JoinPath(tree(), path);
  }
  std::string OnHost(absl::string_view path) const { return JoinPath(directory, path); }
  // Returns the path of one of Muster's own files in the working directory.
  std::string Own(absl::string_view file) const { return JoinPath(OnHost(kOwnDirectory), file); }
  // Returns where a job's "replaced" or "unplaced" files are set aside. It ends with the tree's
  // name, so that "../NAME" stays with them.
  std::string SetAside(absl::string_view kind, absl::string_view job_id) const {
    return Own(absl::StrCat(kind, "/", job_id, "/", name));
  }

  // The working directory, such as /home/ann/project.
  std::string directory;
  // The directory that holds the tree, such as /home/ann/project/.muster/ID.
  std::string root;
  // The tree's name in there, such as "project".
  std::string name{LastName(directory)};
};

}  // namespace muster
