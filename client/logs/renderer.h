// Shows tasks' output to a person or a program. Every viewer prints through it.
#pragma once

#include <unistd.h>

#include <memory>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "muster/v1/logs.pb.h"

namespace muster {

struct RenderOptions {
  enum Format {
    // "[role:index] line", stdout to `out` and stderr to `err`.
    kText,
    // The bytes as they are, stdout to `out` and stderr to `err`.
    kRaw,
    // One object a line, all to `out`.
    kJson,
  };
  Format format = kText;
  // For kText: put the time before each line.
  bool timestamps = false;
  // For kText: show a line that several tasks print once, up to a second late.
  bool fold = false;
  // Send the tasks' stderr to `out` too.
  bool merge_streams = false;
  int out = STDOUT_FILENO;
  int err = STDERR_FILENO;
};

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
  void Write(const v1::LogChunk& chunk);
  void Write(const google::protobuf::RepeatedPtrField<v1::LogChunk>& chunks);

  // Use these for Muster's own words while output may be on the screen. Say()
  // writes "muster: text" and a newline to `err`; Print() writes whole lines as
  // they are.
  void Say(absl::string_view text);
  void Print(absl::string_view lines);
  // Whether `err` is a terminal that can show a live line.
  bool live() const;
  // Keeps "muster: text" at the bottom of that terminal, until it is replaced.
  // Empty text removes it. Does nothing unless live().
  void SetProgress(absl::string_view text);
  // The user has entered a line at the terminal, which echoed it. The prompt
  // that it answered stays where it is, and is not shown again.
  void NoteTypedLine();

  // Ends the unfinished lines and removes the progress line. After it, the
  // descriptors may be written directly.
  void Finish();
  // The first failure to write to `out`. CANCELLED: its reader has gone.
  absl::Status out_status() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace muster
