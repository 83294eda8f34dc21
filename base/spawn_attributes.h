#pragma once

#include <spawn.h>

#include <csignal>
#include <cstdint>

namespace muster {

// The attributes with which posix_spawn() starts a user's program: no signal is blocked or ignored.
class SpawnAttributes {
 public:
  // `flags` are further POSIX_SPAWN_ flags.
  explicit SpawnAttributes(int flags = 0) {
    posix_spawnattr_init(&attributes_);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes_, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes_, &signals);
    posix_spawnattr_setflags(
        &attributes_, static_cast<int16_t>(flags | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF));
  }
  SpawnAttributes(const SpawnAttributes&) = delete;
  SpawnAttributes& operator=(const SpawnAttributes&) = delete;
  ~SpawnAttributes() { posix_spawnattr_destroy(&attributes_); }

  const posix_spawnattr_t* get() const { return &attributes_; }

 private:
  posix_spawnattr_t attributes_{};
};

}  // namespace muster
