#include "service/core/lifecycle/inquiry.h"

#include <utility>

namespace muster {
namespace {

constexpr absl::Duration kLookInterval = absl::Seconds(1);
// Every inquiry has this many looks, so the task at fault has 3 s to exit with its own error.
constexpr int kFewestLooks = 3;
// A task that cleans up after an exception, or whose own time-out may still come, gets this long.
constexpr absl::Duration kLongestInquiry = absl::Seconds(30);
// A hang is probed at least every 30 s for as long as it lasts.
constexpr absl::Duration kHangCountsFor = absl::Seconds(45);

}  // namespace

void Inquiry::AddVictim(const Task& task) {
  evidence_.victims.push_back(&task);
  Open();
}

void Inquiry::NoteUnaskedStop() {
  evidence_.stopped_unasked = true;
  Open();
}

void Inquiry::NoteStall(absl::Duration silence) {
  if (!opened()) evidence_.stall = silence;
  Open();
}

void Inquiry::NoteHang(EarlierHang hang) {
  evidence_.earlier_hang = std::move(hang);
  hang_seen_at_ = context_.now();
}

void Inquiry::Open() {
  context_.RequestStep();
  if (opened()) return;
  opened_at_ = context_.now();
  next_look_at_ = context_.now() + kLookInterval;
  if (context_.now() - hang_seen_at_ > kHangCountsFor) evidence_.earlier_hang.reset();
}

bool Inquiry::Step(const std::function<Prober::Question()>& question) {
  const absl::Time now = context_.now();
  if (attempt_.counts().unexited == 0 || attempt_.counts().unsucceeded == 0) return true;
  if (std::optional<v1::Stacks> look = prober_.Take(probe_.value_or(0))) {
    probe_.reset();
    evidence_.sightings.Add(*std::move(look));
    evidence_.watched_for = now - *opened_at_;
    evidence_.watched_to_the_limit = evidence_.watched_for >= kLongestInquiry;
    if (IsComplete()) return true;
  }
  if (probe_) return false;
  if (now < next_look_at_) {
    next_look_.Set(next_look_at_, [this] { context_.RequestStep(); });
  } else {
    probe_ = prober_.Start(question());
    next_look_at_ = now + kLookInterval;
  }
  return false;
}

bool Inquiry::IsComplete() const {
  if (evidence_.sightings.looks() < kFewestLooks) return false;
  return evidence_.watched_to_the_limit || !NeedsMoreTime(attempt_, evidence_);
}

void Inquiry::Close() {
  if (probe_) prober_.Cancel(*probe_);
  probe_.reset();
  next_look_.Clear();
}

}  // namespace muster
