// What the kernel says about the memory of this process's control group.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/time/time.h"

namespace muster {

// Tells whether the kernel has lately killed a process for want of memory. It goes
// by the group's count, or by the host's where there is none.
class OomDetector {
 public:
  OomDetector();

  // Call it now and then. Kills are forgotten after one to two minutes.
  void ForgetOldKills();
  // Returns a sentence for the verdict, or an empty string if there was no kill.
  std::string Evidence() const;

 private:
  std::optional<int64_t> Count() const;

  std::string file_;
  // The last two readings of the kernel's count, and the time of the later one.
  int64_t older_ = 0;
  int64_t newer_ = 0;
  absl::Time newer_at_;
};

}  // namespace muster
