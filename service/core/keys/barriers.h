#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "muster/v1/keys.pb.h"
#include "proto/tasks.h"
#include "service/core/attempt/attempt.h"

namespace muster {

// One attempt's barriers. Only passed rounds are stored: after a crash, those who
// were waiting call again.
class Barriers {
 public:
  explicit Barriers(JobContext& context) : context_(context) {}
  absl::Status Restore(const JobRows& rows);

  // Answers a request that has passed before, or that can never pass because the
  // attempt is over. Returns false if it did neither.
  bool AnswerAtOnce(CallId call, const v1::BarrierRequest& request);
  // Holds the call open until all the participants have arrived. `attempt` must last until Abort().
  void Arrive(CallId call, const v1::BarrierRequest& request, absl::Time deadline,
              const Attempt& attempt);
  // Fails the rounds in which the task takes part, now and later.
  void TaskExited(const v1::TaskId& task);
  // Fails the open calls, and later ones. Call it before destroying this object.
  void Abort(const absl::Status& why);

  // These return since when any task, or this one, has waited at a barrier of all workers. They
  // return absl::InfiniteFuture() if it does not. The job gets a step when such a round opens or
  // closes. A wait begins anew after a pause of the server.
  absl::Time WaitingSince() const;
  absl::Time WaitingSince(const v1::TaskId& task) const;

  void CheckInvariants() const;

 private:
  // The calls that wait at one barrier.
  struct Round {
    TaskRanges participants;
    TaskSpans spans;
    size_t needed = 0;
    // When the first call came. A round of only some workers holds nobody else up, and has no time.
    absl::Time opened_at = absl::InfiniteFuture();
    // By task name: its calls and their request ids.
    std::map<std::string, std::map<CallId, std::string>> arrivals;
    // The tasks that have called, though they may have given up since.
    std::set<std::string> callers;
    // Who is missing, in words. It is made once for all who time out together.
    std::string missing;
  };

  absl::StatusOr<Round*> Open(const v1::BarrierRequest& request, const Attempt& attempt);
  static const std::string& NameMissing(Round& round, const Attempt& attempt);
  void Pass(const std::string& name);
  void ForgetOldest(size_t keep);
  void FailRound(const std::string& name, const absl::Status& why);
  void Withdraw(const std::string& name, const std::string& task, CallId call);

  JobContext& context_;
  // By name: the barriers that have been passed.
  absl::flat_hash_map<std::string, record::Barrier> history_;
  // The serial and name of each barrier in history_, and their passes in all.
  std::set<std::pair<int64_t, std::string>> by_age_;
  size_t passes_ = 0;
  std::map<std::string, Round> rounds_;
  std::vector<v1::TaskId> exited_;
  absl::Status aborted_;
};

}  // namespace muster
