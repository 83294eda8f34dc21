#include "service/core/attempt/time_account.h"

#include <algorithm>

namespace muster {
namespace {

// Sets every time. A phase that was skipped, or has not come by `now_at`, takes none.
void FillInTimes(v1::AttemptTimes& times, double now_at) {
  double next = std::max(now_at, times.begun_at());
  const auto before_next = [&](double at) {
    if (at != 0) next = std::clamp(at, times.begun_at(), next);
    return next;
  };
  times.set_ended_at(next);
  times.set_stopped_at(before_next(times.stopped_at()));
  times.set_stopping_at(before_next(times.stopping_at()));
  times.set_fault_at(before_next(times.fault_at()));
  times.set_started_at(before_next(times.started_at()));
  times.set_placed_at(before_next(times.placed_at()));
}

void AddScaledTime(const v1::TimeAccount& part, double factor, v1::TimeAccount& sum) {
  // Rounding must not leave a field just below 0.
  const auto add = [factor](double total, double more) {
    return std::max(total + factor * more, 0.0);
  };
  sum.set_starting_s(add(sum.starting_s(), part.starting_s()));
  sum.set_running_s(add(sum.running_s(), part.running_s()));
  sum.set_detecting_s(add(sum.detecting_s(), part.detecting_s()));
  sum.set_waiting_s(add(sum.waiting_s(), part.waiting_s()));
  sum.set_restarting_s(add(sum.restarting_s(), part.restarting_s()));
  sum.set_ending_s(add(sum.ending_s(), part.ending_s()));
}

}  // namespace

v1::TimeAccount AccountFor(v1::AttemptTimes times, double now_at, bool followed) {
  FillInTimes(times, now_at);
  v1::TimeAccount time;
  if (times.attempt() == 0) {
    time.set_starting_s(times.started_at() - times.begun_at());
  } else {
    time.set_waiting_s(times.placed_at() - times.begun_at());
    time.set_restarting_s(times.started_at() - times.placed_at());
  }
  time.set_running_s(times.fault_at() - times.started_at());
  time.set_detecting_s(times.stopping_at() - times.fault_at());
  if (followed) {
    time.set_restarting_s(time.restarting_s() + (times.stopped_at() - times.stopping_at()));
    time.set_waiting_s(time.waiting_s() + (times.ended_at() - times.stopped_at()));
  } else {
    time.set_ending_s(times.ended_at() - times.stopping_at());
  }
  return time;
}

void CloseAttemptTimes(v1::AttemptTimes& times, double now_at, v1::Verdict::Cause cause,
                       bool followed) {
  FillInTimes(times, now_at);
  times.set_cause(cause);
  *times.mutable_time() = AccountFor(times, now_at, followed);
}

void AddTime(const v1::TimeAccount& part, v1::TimeAccount& sum) { AddScaledTime(part, 1, sum); }

void CloseTimeAccount(v1::JobStatus& status) {
  // A status that 0.1.0 stored has no account.
  if (status.attempt_times().empty()) return;
  v1::AttemptTimes& last = *status.mutable_attempt_times()->rbegin();
  AddScaledTime(last.time(), -1, *status.mutable_time());
  CloseAttemptTimes(last, status.ended_at(), status.verdict().cause(), /*followed=*/false);
  AddTime(last.time(), *status.mutable_time());
}

}  // namespace muster
