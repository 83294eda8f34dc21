// Host lists and host files, in the forms of Open MPI, Hydra, Horovod, DeepSpeed,
// pdsh, Slurm, PBS, LSF and Grid Engine. docs/hosts.md describes them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace muster {

// One entry of a host list.
struct Host {
  // The name as typed, without brackets around an IPv6 address. It is never empty, never starts
  // with '-', and has no space or control character. It may be an ssh alias.
  std::string name;
  // If these are empty and 0, ssh's own configuration decides.
  std::string user;
  int port = 0;
  // This is 0 if the list gives no count.
  int slots = 0;
  // The hosts through which ssh reaches it, as -J takes them. It may be empty.
  std::string gateways;

  bool operator==(const Host&) const = default;
};

// What one or more lists hold, with each mention of a host counted, excluded or not.
struct HostListSize {
  // Fails, naming the limit, once the sum is too large.
  absl::Status Add(const HostListSize& more);

  int64_t entries = 0;
  int64_t bytes = 0;
};

// Collects hosts in the order of their first mention. Nothing is looked up.
class HostList {
 public:
  // Adds entries separated by commas or spaces, as after -H. There must be at least one.
  absl::Status Add(absl::string_view list);
  // Adds a host file's contents. Errors start with `file_name` and the line.
  absl::Status AddFile(absl::string_view text, absl::string_view file_name);
  // Adds a host that another list has checked.
  void AddHost(Host host) { mentions_.push_back(std::move(host)); }
  // Leaves out the list's names, whether they are added before or after.
  absl::Status Exclude(absl::string_view list);

  // Whether no host was added, excluded or not.
  bool empty() const { return mentions_.empty(); }
  const HostListSize& size() const { return size_; }
  const std::vector<std::string>& excluded() const { return excluded_; }
  // Mentions with the same name, user, port and gateways are one host, and their slots add
  // up. If a host without a count is repeated, the list has a mention for each
  // slot, and so every such mention counts as one.
  std::vector<Host> Hosts() const;

 private:
  absl::Status AddLine(absl::string_view line, bool spaces_separate);

  std::vector<Host> mentions_;
  std::vector<std::string> excluded_;
  HostListSize size_;
};

}  // namespace muster
