#pragma once

#include <functional>
#include <optional>

#include "service/core/verdict/judge.h"
#include "service/core/watch/prober.h"

namespace muster {

// Gathers the evidence in an attempt whose trouble does not explain itself. It looks at the living
// tasks once a second, before any of them is signalled, and says when there is no more to learn.
//
// Nothing of it is stored. Agents report their tasks again to a restarted server, which then
// inquires anew.
class Inquiry {
 public:
  // Everything that is given by reference must outlive the inquiry.
  Inquiry(JobContext& context, const Attempt& attempt, Prober& prober)
      : context_(context),
        attempt_(attempt),
        prober_(prober),
        evidence_{.sightings = Sightings(attempt)} {}

  // Each of these three opens the inquiry. A victim is a task that has failed with an error about a
  // peer.
  void AddVictim(const Task& task);
  void NoteUnaskedStop();
  void NoteStall(absl::Duration silence);
  // The latest hang counts if the inquiry opens soon after it.
  void NoteHang(EarlierHang hang);

  // Takes in a finished look, and starts the next with `question`. Returns true once the evidence
  // is complete. Call it in each step while the inquiry is open and not closed.
  bool Step(const std::function<Prober::Question()>& question);
  // Ends the looking, since the tasks are being stopped.
  void Close();

  bool opened() const { return opened_at_.has_value(); }
  // Returns absl::InfiniteFuture() until it is opened.
  absl::Time opened_at() const { return opened_at_.value_or(absl::InfiniteFuture()); }
  const Evidence& evidence() const { return evidence_; }

 private:
  void Open();
  bool IsComplete() const;

  JobContext& context_;
  const Attempt& attempt_;
  Prober& prober_;
  Evidence evidence_;
  std::optional<absl::Time> opened_at_;
  absl::Time hang_seen_at_ = absl::InfinitePast();
  std::optional<Prober::ProbeId> probe_;
  absl::Time next_look_at_;
  Timer next_look_{context_.timers};
};

}  // namespace muster
