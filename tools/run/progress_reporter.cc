#include "tools/run/progress_reporter.h"

#include "absl/strings/str_cat.h"
#include "base/units.h"

namespace muster {
namespace {

constexpr absl::Duration kLiveInterval = absl::Milliseconds(500);
// Where stderr is not a terminal, progress is a new line after a change, or else as a reminder.
constexpr absl::Duration kFirstLineAfter = absl::Seconds(2);
constexpr absl::Duration kLineInterval = absl::Seconds(5);
constexpr absl::Duration kReminderInterval = absl::Minutes(1);

}  // namespace

void ProgressReporter::Update(const v1::JobStatus& job) {
  for (const v1::Notice& notice : job.notices()) Say(notice.text());
  if (job.phase() != v1::JobStatus::GATHERING) {
    Stop();
    return;
  }
  waiting_for_ = job.waiting_for();
  if (tick_.active()) return;
  waiting_since_ = MonotonicNow();
  tick_ =
      loop_.After(renderer_.live() ? kLiveInterval : kFirstLineAfter, [this] { ShowProgress(); });
}

void ProgressReporter::Say(const std::string& text) {
  constexpr size_t kMostRemembered = 10'000;
  if (said_.size() >= kMostRemembered) said_.clear();
  if (said_.insert(text).second) Write([this, text] { renderer_.Say(text); });
}

void ProgressReporter::Write(std::function<void()> write) {
  constexpr int kMostUnwritten = 10'000;
  if (unwritten_ >= kMostUnwritten) return;
  ++unwritten_;
  writer_.Post([this, write = std::move(write)] {
    write();
    --unwritten_;
  });
}

void ProgressReporter::Stop() {
  tick_ = {};
  if (!shown_.empty()) writer_.Post([this] { renderer_.SetProgress(""); });
  shown_.clear();
}

void ProgressReporter::ShowProgress() {
  tick_ = loop_.After(kLiveInterval, [this] { ShowProgress(); });
  const absl::Time now = MonotonicNow();
  const std::string state = absl::StrCat(waiting_for_, activity_.empty() ? "" : "; ", activity_);
  const absl::Duration interval = state == shown_ ? kReminderInterval : kLineInterval;
  if (state.empty() || (!renderer_.live() && !shown_.empty() && now - shown_at_ < interval)) return;
  shown_ = state;
  shown_at_ = now;
  const std::string line =
      absl::StrCat("waiting ", HumanDuration(now - waiting_since_), ": ", state);
  Write([this, line] { renderer_.live() ? renderer_.SetProgress(line) : renderer_.Say(line); });
}

}  // namespace muster
