#pragma once

#include <cstdint>
#include <map>

#include "absl/time/time.h"

namespace muster {

// The time until which an agent may let its tasks run.
//
// The server starts another attempt only when a silent agent's window has passed since it last
// heard from that agent. The agent counts the same window from when it sent the last report that
// was acknowledged. That is never later, so two attempts never run at once.
class Lease {
 public:
  // Returns absl::InfinitePast() until the first renewal.
  absl::Time until() const { return until_; }

  // Notes a report that asks for an acknowledgement, and returns the serial that it must carry.
  int64_t NoteReport(absl::Time now);
  // Renews the lease if the server has heard a report up to `serial` that it had not acknowledged
  // before. Returns whether it did.
  bool Acknowledge(int64_t serial, absl::Duration window);
  bool awaits_acknowledgement() const { return !sent_at_.empty(); }
  // The stream has ended, so the reports on it will never be acknowledged.
  void ForgetReports() { sent_at_.clear(); }

  // The agent is leaving, so acknowledgements no longer renew the lease.
  void StopRenewing() { renewing_ = false; }
  // This host's clock stood still for that long, while the server's went on.
  void DeductSuspension(absl::Duration suspended);

 private:
  absl::Time until_ = absl::InfinitePast();
  bool renewing_ = true;
  int64_t last_serial_ = 0;
  // When each report that awaits its acknowledgement was sent, by serial.
  std::map<int64_t, absl::Time> sent_at_;
};

}  // namespace muster
