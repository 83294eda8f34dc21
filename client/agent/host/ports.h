// Ports that are held for tasks, and host-wide locks.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/file.h"

namespace muster {

// Takes the lock of that name, which all users of this network namespace share,
// until the descriptor is closed. Fails with ALREADY_EXISTS if it is taken.
absl::StatusOr<Fd> TakeHostLock(absl::string_view name);

// Whether any process holds it, this one included.
bool IsHostLocked(absl::string_view name);
// Returns the rest of the name of a held lock whose name begins with `prefix`, or an empty string.
std::string FindHostLock(absl::string_view prefix);

// A TCP port that is bound on every address and never listened on. A program
// can bind over it with SO_REUSEADDR or SO_REUSEPORT; no other agent can take it.
class HeldPort {
 public:
  // Holds a port from `first` to `last`, or one of the kernel's choice if those
  // are 0. Fails with RESOURCE_EXHAUSTED if none is free.
  static absl::StatusOr<HeldPort> Reserve(int first = 0, int last = 0);

  int port() const { return port_; }
  // Lets a plain bind() have the port. Other agents still cannot.
  void Release() { socket_.Reset(); }
  // Holds it again after Release(), or another port of the range if it is taken.
  absl::Status Renew(int first, int last);

 private:
  int port_ = 0;
  Fd socket_;
  Fd lock_;
};

}  // namespace muster
