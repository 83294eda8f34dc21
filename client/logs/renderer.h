// Shows tasks' output to a person or a program. Every viewer prints through it.
#pragma once

#include "absl/functional/function_ref.h"
#include "base/mutex.h"
#include "base/work_queue.h"
#include "client/logs/printer.h"

namespace muster {

// Lines come out whole and prefixed once, however they were cut into chunks. On a
// terminal, unfinished lines such as prompts and progress bars stay live at the
// bottom. Memory is bounded.
//
// Thread-safe. Every method may block for as long as the descriptors do, so do
// not call one from a thread that must stay responsive. The process must ignore
// or block SIGPIPE; a descriptor that fails is left alone from then on. It starts
// a thread only when something has to be shown later.
class Renderer {
 public:
  explicit Renderer(const RenderOptions& options = {});
  // Calls Finish().
  ~Renderer();

  // Each stream's chunks must come in order.
  void Write(const google::protobuf::RepeatedPtrField<v1::LogChunk>& chunks);

  // Writes "muster: text" and a newline to `err`. Use it for Muster's own words while output may be
  // on the screen.
  void Say(absl::string_view text);
  // Returns whether `err` is a terminal that can show a live line.
  bool live() const { return live_; }
  // Keeps "muster: text" at the bottom of that terminal, until it is replaced.
  // Empty text removes it. Does nothing unless live().
  void SetProgress(absl::string_view text);
  // The user has entered a line at the terminal, which echoed it. The prompt
  // that it answered stays where it is, and is not shown again.
  void NoteTypedLine();

  // Ends the unfinished lines and removes the progress line. After it, the
  // descriptors may be written directly.
  void Finish();
  // Returns the first failure to write to `out`, which is CANCELLED if its reader has gone.
  absl::Status out_status();

 private:
  // Applies `change` and refreshes the screen, and has it refreshed again soon if need be.
  void Update(absl::FunctionRef<void(Printer&, absl::Time now)> change);
  void RefreshSoon();

  Mutex mutex_;
  Printer printer_ ABSL_GUARDED_BY(mutex_);
  const bool live_;
  // The printer's clock runs only while we wait for output. While the process is suspended, or
  // blocked by a slow reader, the tasks have not been silent, and an unfinished line must not be
  // taken for a prompt.
  absl::Time waiting_clock_ ABSL_GUARDED_BY(mutex_);
  absl::Time idle_since_ ABSL_GUARDED_BY(mutex_);
  bool refresh_posted_ ABSL_GUARDED_BY(mutex_) = false;
  bool destroyed_ ABSL_GUARDED_BY(mutex_) = false;
  CondVar wake_refresher_;
  // This is last, so that its thread is joined before the rest is destroyed.
  WorkQueue refresher_;
};

}  // namespace muster
