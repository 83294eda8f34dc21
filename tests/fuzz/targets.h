// libFuzzer targets for what the project parses itself. tools/sanitize.sh runs them.
#pragma once

#include <map>
#include <string>

#include "absl/strings/string_view.h"

namespace muster::fuzz {

// Cuts one input into several. The ordinary build compiles the targets too, and
// has no FuzzedDataProvider.
class Pieces {
 public:
  explicit Pieces(absl::string_view input) : rest_(input) {}

  bool empty() const { return rest_.empty(); }
  int Below(int limit) { return empty() ? 0 : static_cast<unsigned char>(Take(1)[0]) % limit; }
  std::string Text() { return std::string(Take(Below(256))); }

 private:
  absl::string_view Take(size_t size) {
    const absl::string_view piece = rest_.substr(0, size);
    rest_.remove_prefix(piece.size());
    return piece;
  }

  absl::string_view rest_;
};

using Target = void (*)(const std::string& input);

const std::map<std::string, Target>& Parsers();
// Reads the input as a series of requests to a durable core that crashes at the end.
void Requests(const std::string& input);
// Reads the input as damage to a copy of a Python process, whose stacks are then read.
void PythonMemory(const std::string& input);
// Reads the input as the blocks of a snapshot, which must write nothing outside their directory.
void SnapshotBlocks(const std::string& input);

}  // namespace muster::fuzz
