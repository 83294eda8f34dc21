#pragma once

#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/file.h"

namespace muster {

// The lock file of one job's tree, which hosts that share the directory share. One process at a
// time may build or sweep the tree, and any number may use it. The kernel releases both when a
// process dies, however it dies, and so does the destructor.
class TreeLock {
 public:
  // Makes the file if need be, and returns with the sole right to change the tree. Without `wait`,
  // it fails with UNAVAILABLE if another process has that right.
  static absl::StatusOr<TreeLock> Acquire(const std::string& path, bool wait);

  // Becomes a user of the tree, and gives up the right to change it.
  absl::Status BeginUse();
  // Waits for the right to change the tree, and then is a user no more.
  absl::Status EndUse();

  // Call these with the right to change the tree.
  // An error counts as a user.
  bool HasUsers() const;
  // Lends that right to the users until they have all ended their use, or for `timeout`.
  absl::Status AwaitUsers(absl::Duration timeout);
  // Returns false if an earlier holder has removed the file, so that the lock guards nothing.
  bool HasFile() const;
  void RemoveFile() const;

 private:
  TreeLock(std::string path, Fd file) : path_(std::move(path)), file_(std::move(file)) {}

  absl::Status Set(off_t byte, int16_t type, bool wait) const;

  std::string path_;
  Fd file_;
};

}  // namespace muster
