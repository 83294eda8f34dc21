#pragma once

#include <functional>
#include <string>

#include "service/core/records.pb.h"
#include "service/core/rows.h"
#include "service/core/waiters.h"

namespace muster {

// A live job's progress, as a restarted server needs it, and the notices for its
// user. Changes within one batch of events are one write.
class Journal {
 public:
  // `on_change` is called for every change.
  Journal(Context& context, std::string job_id, std::function<void()> on_change);
  absl::Status Restore(const JobRows& rows) { return ReadRow(rows, kProgressRow, progress_); }

  const record::Progress& operator*() const { return progress_; }
  const record::Progress* operator->() const { return &progress_; }
  record::Progress& Edit();
  // Writes what was edited, and returns the gate behind which that may be revealed.
  Gate Save();

  // Says nothing twice in one attempt, even across a restart of the server.
  void Notify(std::string text);
  void RecordAttempt(v1::Verdict verdict);
  // False if the id is known.
  bool RecordSignal(v1::SignalOrder signal);

 private:
  Context& context_;
  const std::string job_id_;
  const std::function<void()> on_change_;
  record::Progress progress_;
  Timer unsaved_;
};

}  // namespace muster
