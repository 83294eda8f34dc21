#pragma once

#include <optional>
#include <string>

#include "absl/container/node_hash_map.h"
#include "client/logs/unfinished_lines.h"

namespace muster {

// The Renderer's logic, with no lock, thread or clock of its own. It hands each chunk to the
// printer of its stream. Nothing reaches the descriptors for certain until Refresh().
class Printer {
 public:
  explicit Printer(const RenderOptions& options) : display_(options) {}

  void Write(const v1::LogChunk& chunk, absl::Time now);
  // These are as in Renderer.
  void SetProgress(std::string line) { progress_ = std::move(line); }
  void NoteTypedLine();
  // Ends every unfinished line.
  void EndLines();
  // Shows what is due, and flushes. Returns whether the mere passing of time may bring more.
  bool Refresh(absl::Time now);

  Display& display() { return display_; }

 private:
  Display display_;
  absl::Time written_at_ = absl::InfinitePast();
  int attempt_ = 0;
  // The streams that have not ended.
  absl::node_hash_map<StreamKey, StreamPrinter> streams_;
  UnfinishedLines unfinished_;
  // The sum of the streams' held_bytes().
  size_t held_bytes_ = 0;
  std::string progress_;
  // The stream whose prompt has the cursor.
  std::optional<StreamKey> prompt_;
};

}  // namespace muster
