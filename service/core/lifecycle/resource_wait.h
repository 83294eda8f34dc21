#pragma once

#include <functional>
#include <string>

#include "service/core/membership/roster.h"

namespace muster {

// One attempt's wait, under --wait-free, for devices and CPUs that others have.
//
// A waiting job holds nothing, so no two jobs can wait for each other. But two that want the same
// hosts may each win some, give them back, and meet again. So after such a collision a job lets a
// random time pass before its next try, and a longer one after each further collision.
class ResourceWait {
 public:
  // `on_timer` is called when the time to wait is over, and when a back-off is.
  ResourceWait(JobContext& context, std::function<void()> on_timer)
      : context_(context), on_timer_(std::move(on_timer)) {}

  // The tasks do not fit now, but would if everything were free. The first call starts the clock.
  void Continue();
  // A lock was refused in a proposal to several hosts.
  void NoteCollision() { ++collisions_; }
  // The tasks fit now. Returns false while the job backs off.
  bool MayTry();

  bool begun() const { return begun_; }
  bool expired() const { return begun_ && !deadline_.pending(); }

 private:
  JobContext& context_;
  const std::function<void()> on_timer_;
  bool begun_ = false;
  int collisions_ = 0;
  // The collisions for which the job has backed off, and those after which it has had to wait.
  int backed_off_ = 0;
  int back_off_due_ = 0;
  Timer deadline_{context_.timers};
  Timer back_off_{context_.timers};
};

// Whether others use some of the available members, and the job would fit if they did not. With
// `faults_may_pass`, a device that is unusable counts as one that others use.
bool FitsOnceFree(const record::Job& job, const Roster& roster, bool faults_may_pass = false);

// Says which devices keep out the members that take all or none, or nothing if there is none such.
std::string DescribePartlyBusyHosts(const Roster& roster);

}  // namespace muster
