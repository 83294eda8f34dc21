// Host lists and host files, in the forms of Open MPI, Hydra, Horovod, DeepSpeed,
// pdsh and Slurm. docs/hosts.md describes them.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "deploy/plan/host.h"

namespace muster {

// Collects hosts in the order of their first mention. Nothing is looked up.
class HostList {
 public:
  // Entries separated by commas or spaces, as after -H. There must be one.
  absl::Status Add(absl::string_view list);
  // A host file's contents. Errors start with `file_name` and the line.
  absl::Status AddFile(absl::string_view text, absl::string_view file_name);
  // Leaves out the list's names, whether they are added before or after.
  absl::Status Exclude(absl::string_view list);

  // Whether no host was added, excluded or not.
  bool empty() const { return mentions_.empty(); }
  // Mentions with the same name, user and port are one host, and their slots add
  // up. If a host without a count is repeated, the list has a mention for each
  // slot, and so every such mention counts as one.
  std::vector<Host> Hosts() const;

 private:
  absl::Status AddLine(absl::string_view line, bool spaces_separate);

  std::vector<Host> mentions_;
  std::vector<std::string> excluded_;
};

}  // namespace muster
