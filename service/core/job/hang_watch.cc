#include "service/core/job/hang_watch.h"

#include <algorithm>
#include <utility>

#include "base/units.h"
#include "proto/policy.h"
#include "proto/stacks.h"
#include "service/core/verdict/verdict.h"

namespace muster {
namespace {

// A pause that healthy jobs often have is mentioned only after this long.
constexpr absl::Duration kHarmlessPause = absl::Minutes(1);
// Tasks also run Python when their wait ends in an error. The job has moved on if it outlives this.
constexpr absl::Duration kMovingAgainAfter = absl::Seconds(2);
// Probes come less often as a pause grows, within these bounds.
constexpr absl::Duration kShortestProbeInterval = absl::Seconds(1);
constexpr absl::Duration kLongestProbeInterval = absl::Seconds(30);
// A probe that is timed to pass a threshold comes this late, since agents sample now and then.
constexpr absl::Duration kProbeSlack = absl::Milliseconds(100);
// A probe may miss a wait that is younger than this.
constexpr absl::Duration kYoungWait = absl::Seconds(2);
constexpr size_t kMostNoticesInAPause = 3;
constexpr size_t kMostPlaces = 1024;

std::string WholeSeconds(absl::Duration duration) {
  return HumanDuration(absl::Trunc(duration, absl::Seconds(1)));
}

}  // namespace

Prober::Question AskAboutAll(const Attempt& attempt, const Barriers& barriers, absl::Time now) {
  Prober::Question question;
  question.tasks = attempt.TasksIn({{0, static_cast<int>(attempt.tasks().size())}});
  if (barriers.WaitingSince() == absl::InfiniteFuture()) return question;
  question.barrier_wait = [&attempt, &barriers, now](const Task& task) {
    return now - std::min(barriers.WaitingSince(attempt.IdOf(task)), now);
  };
  return question;
}

std::vector<v1::TaskId> ExitedRanks(const Attempt& attempt) {
  std::vector<v1::TaskId> exited;
  for (const Task& task : attempt.tasks()) {
    if (task.rank >= 0 && task.exited() && !task.lost) exited.push_back(attempt.IdOf(task));
  }
  return exited;
}

bool HangWatch::Step(AttemptRunner& runner, const Barriers& barriers, JobProgress& progress) {
  const absl::Time now = context_.now();
  const absl::Time barrier_overdue_at =
      barriers.WaitingSince() + NoProgressAfter(context_.job.policy());
  const bool paused = runner.attempt().counts().without_progress > 0 || now >= barrier_overdue_at;
  if (!runner.healthy() || !paused) EndPause(runner);
  if (!runner.healthy()) {
    next_step_.Clear();
    return std::exchange(changed_, false);
  }

  if (now >= moves_again_at_) {
    progress.NotifyEvenIfSaid(moves_again_);
    moves_again_at_ = absl::InfiniteFuture();
  }
  absl::Time next = barrier_overdue_at;
  if (paused) {
    if (!pause_) pause_ = Pause{};
    if (std::optional<v1::Stacks> stacks = runner.prober().Take(pause_->probe.value_or(0))) {
      pause_->probe.reset();
      Judge(*std::move(stacks), runner, progress);
    }
    if (!pause_->probe && now >= pause_->next_probe_at) {
      pause_->probe_started_at = now;
      pause_->probe = runner.prober().Start(AskAboutAll(runner.attempt(), barriers, now));
    }
    next = pause_->probe ? absl::InfiniteFuture() : pause_->next_probe_at;
  }
  next_step_.Set(std::min(next, moves_again_at_), [this] { context_.RequestStep(); });
  return std::exchange(changed_, false);
}

// An idle task may have stood still for hours, and be taken to wait only now, because a busy one is
// in a long call or its host is late to answer. If the previous probe has shown that nobody waited,
// the wait is counted from now.
absl::Duration HangWatch::CredibleWait(absl::Duration waited) {
  const absl::Time now = context_.now();
  if (pause_->no_wait_at && now - waited < *pause_->no_wait_at - kYoungWait) {
    pause_->earliest_wait = now;
  }
  pause_->no_wait_at.reset();
  return std::min(waited, now - pause_->earliest_wait);
}

// Returns how long the pause may last before the user is told.
absl::Duration HangWatch::QuietTime(const HangFinding& finding) const {
  absl::Duration quiet =
      finding.often_harmless ? kHarmlessPause : NoProgressAfter(context_.job.policy());
  if (const auto known = longest_pause_by_place_.find(finding.place);
      known != longest_pause_by_place_.end()) {
    quiet = std::max(quiet, 2 * known->second);
  }
  return quiet;
}

void HangWatch::Judge(v1::Stacks stacks, AttemptRunner& runner, JobProgress& progress) {
  const absl::Time now = context_.now();
  std::optional<HangFinding> finding = JudgeHang(stacks, ExitedRanks(runner.attempt()));
  // A task may stand still for as long as it likes while nobody waits for it.
  absl::Duration still;
  for (const v1::StackGroup& group : stacks.groups()) {
    still = std::max(still, absl::Seconds(group.still_s()));
  }
  absl::Duration interval = std::clamp(still / 6, kShortestProbeInterval, kLongestProbeInterval);
  if (!finding && stacks.unread().empty()) {
    // The wait is over, though a task stands still. A later one is a new pause.
    const absl::Time no_wait_at = pause_->probe_started_at;
    EndPause(runner);
    pause_ = Pause{.no_wait_at = no_wait_at};
  }
  pause_->next_probe_at = now + interval;
  if (!finding) return;
  finding->waited = CredibleWait(finding->waited);
  EarlierHang latest = {.summary = finding->summary, .stacks = AbridgeStacks(stacks)};
  for (const v1::TaskId& id : finding->suspects) {
    latest.awaited.push_back(runner.attempt().Find(id));
  }
  runner.NoteHang(std::move(latest), now - finding->waited);

  const absl::Duration timeout = absl::Seconds(context_.job.policy().hang_timeout_s());
  if (timeout > absl::ZeroDuration() && finding->waited >= timeout) {
    const std::string summary = absl::StrCat("no progress for ", WholeSeconds(finding->waited),
                                             " (--hang-timeout): ", finding->summary);
    CountHang();
    runner.Stop(Hung(runner.attempt(), summary, finding->suspects, std::move(stacks)));
    return;
  }
  // A task that comes out of a slow import or a known checkpoint gets the usual time to catch up.
  const absl::Duration usual = NoProgressAfter(context_.job.policy());
  absl::Duration quiet = QuietTime(*finding);
  if (quiet == usual) {
    quiet += pause_->excused;
  } else if (finding->waited < quiet && !finding->suspects.empty()) {
    pause_->excused = finding->waited + interval;
  }
  for (const absl::Duration threshold : {quiet, timeout}) {
    if (threshold > finding->waited) {
      interval = std::min(interval, threshold - finding->waited + kProbeSlack);
    }
  }
  pause_->next_probe_at = now + interval;
  pause_->since = hang_ ? std::min(pause_->since, now - finding->waited) : now - finding->waited;
  if (pause_->places.size() < kMostPlaces) pause_->places.insert(finding->place);
  if (finding->waited < quiet && !hang_) return;

  v1::Hang hang;
  hang.set_since_at(ToSeconds(pause_->since));
  hang.set_summary(finding->summary);
  hang.set_suspects(FormatTasks(finding->suspects));
  if (finding->waited >= quiet && pause_->announced.size() < kMostNoticesInAPause &&
      pause_->announced.insert(hang.suspects()).second) {
    progress.Notify(
        absl::StrCat("no progress for ", WholeSeconds(finding->waited), ": ", hang.summary()));
  }
  CountHang();
  changed_ = !hang_ || hang_->summary() != hang.summary();
  hang_ = std::move(hang);
}

// A hang that has been announced was counted then.
void HangWatch::CountHang() {
  if (!hang_) context_.counters.set_hangs(context_.counters.hangs() + 1);
}

void HangWatch::EndPause(AttemptRunner& runner) {
  if (!pause_) return;
  if (pause_->probe) runner.prober().Cancel(*pause_->probe);
  const absl::Duration length = context_.now() - pause_->since;
  for (const std::string& place : pause_->places) {
    if (longest_pause_by_place_.size() >= kMostPlaces && !longest_pause_by_place_.contains(place)) {
      continue;
    }
    absl::Duration& longest = longest_pause_by_place_[place];
    longest = std::max(longest, length);
  }
  if (hang_) {
    moves_again_ = "the job is making progress again after " + WholeSeconds(length);
    moves_again_at_ = context_.now() + kMovingAgainAfter;
    changed_ = true;
  }
  hang_.reset();
  pause_.reset();
}

}  // namespace muster
