#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/work_queue.h"
#include "tools/record/run_records.h"

namespace muster {

// Writes the record of a run, and keeps it up to date. All of that happens on threads of its own,
// so neither git nor a hung state directory holds the job up. A thread may be stuck there, so the
// process must _exit() without destroying it. Use it from one thread.
class RecordWriter {
 public:
  // `state_dir` is the value of --state-dir, or empty. `on_error` is called from another thread.
  RecordWriter(std::string state_dir, std::function<void(const std::string& text)> on_error);

  // Writes the record, and again once git has named the commit, if it has none. This starts the
  // threads.
  void Start(RunRecord record);
  // Adds a line to the summary. It does nothing before Start().
  void AddNote(const std::string& text);
  // Waits a moment for what is not written yet, as after a job that was quicker than git.
  void Finish();

 private:
  void Write();

  const std::string state_dir_;
  const std::function<void(const std::string&)> on_error_;
  bool started_ = false;
  // After Start(), this belongs to the thread of `writer_`.
  RunRecord record_;
  WorkQueue writer_;
  WorkQueue git_;
};

}  // namespace muster
