// What the kernel says about the memory of this process's control group.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace muster {

// The lowest limit on the group or above it.
std::optional<int64_t> CgroupMemoryLimit();

// Tells whether the kernel has lately killed a process for want of memory. It goes
// by the group's count, or by the host's where there is none.
class OomWitness {
 public:
  OomWitness();

  // Call it now and then. Kills are forgotten after one to two minutes.
  void Tick();
  // Empty if there was no kill.
  std::string Evidence() const;

 private:
  std::optional<int64_t> Count() const;

  std::string file_;
  int64_t older_ = 0;
  int64_t newer_ = 0;
  double newer_at_;
};

}  // namespace muster
