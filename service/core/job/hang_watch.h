#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "service/core/keys/barriers.h"
#include "service/core/lifecycle/attempt_runner.h"
#include "service/core/watch/hang_judge.h"

namespace muster {

// Watches one attempt for hangs. It costs nothing until an agent says that a task makes no
// progress, or a barrier has been open for long. It then probes the job again and again, tells the
// user who waits for whom, and at --hang-timeout fails the attempt.
//
// A checkpoint looks like a hang. So a place from which the job has moved on is mentioned again
// only after twice its longest pause.
class HangWatch {
 public:
  explicit HangWatch(JobContext& context) : context_(context) {}

  // Call it in each step of a placed attempt. Returns whether hang() has changed.
  bool Step(AttemptRunner& runner, const Barriers& barriers, JobProgress& progress);
  // Returns the hang that the user has been told of, while it lasts.
  const std::optional<v1::Hang>& hang() const { return hang_; }

 private:
  // A time without progress.
  struct Pause {
    std::optional<Prober::ProbeId> probe;
    absl::Time probe_started_at;
    absl::Time next_probe_at = absl::InfinitePast();
    // When the latest probe began, if it read every task and found that nobody waits.
    std::optional<absl::Time> no_wait_at;
    // No wait is taken to have begun before this.
    absl::Time earliest_wait = absl::InfinitePast();
    // These two are known once a probe has found tasks that wait.
    absl::Time since = absl::InfiniteFuture();
    std::set<std::string> places;
    // This much of the wait was spent at places that get a longer time.
    absl::Duration excused;
    // The suspects of each notice so far.
    std::set<std::string> announced;
  };

  void Judge(v1::Stacks stacks, AttemptRunner& runner, JobProgress& progress);
  absl::Duration CredibleWait(absl::Duration waited);
  absl::Duration QuietTime(const HangFinding& finding) const;
  void CountHang();
  void EndPause(AttemptRunner& runner);

  JobContext& context_;
  std::optional<Pause> pause_;
  std::optional<v1::Hang> hang_;
  bool changed_ = false;
  std::map<std::string, absl::Duration> longest_pause_by_place_;
  // The notice that the job moves again, and when to give it.
  std::string moves_again_;
  absl::Time moves_again_at_ = absl::InfiniteFuture();
  Timer next_step_{context_.timers};
};

// Returns a question for all of the attempt's tasks, which says who is held in a barrier.
Prober::Question AskAboutAll(const Attempt& attempt, const Barriers& barriers, absl::Time now);
// Returns the tasks with a rank whose commands have ended.
std::vector<v1::TaskId> ExitedRanks(const Attempt& attempt);

}  // namespace muster
