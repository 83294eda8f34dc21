#include "deploy/launch/frames.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace muster {
namespace {

constexpr size_t kMarkSize = sizeof(kFrameMark) - 1;
constexpr char kEscape[] = "\020";
constexpr char kEscapedEscape[] = "\020e";
constexpr char kEscapedNewline[] = "\020n";

}  // namespace

std::string EncodeFrame(FrameKind kind, absl::string_view payload) {
  return absl::StrCat(
      kFrameMark, std::string(1, static_cast<char>(kind)),
      absl::StrReplaceAll(payload, {{"\n", kEscapedNewline}, {kEscape, kEscapedEscape}}), "\n");
}

void FrameDecoder::Feed(absl::string_view bytes, const FrameHandler& on_frame) {
  while (!bytes.empty()) {
    const size_t end = std::min(bytes.find('\n'), bytes.size());
    line_.append(bytes.data(), end);
    if (!marked_) {
      // Of other text, keep only what may turn out to begin a mark.
      const size_t mark = line_.find(kFrameMark);
      marked_ = mark != std::string::npos;
      line_.erase(0, marked_ ? mark + kMarkSize : line_.size() - std::min(line_.size(), kMarkSize));
    }
    if (end == bytes.size()) return;
    bytes.remove_prefix(end + 1);
    const std::string line = std::exchange(line_, {});
    if (!std::exchange(marked_, false) || line.empty()) continue;
    on_frame(static_cast<FrameKind>(line[0]),
             absl::StrReplaceAll(absl::string_view(line).substr(1),
                                 {{kEscapedNewline, "\n"}, {kEscapedEscape, kEscape}}));
  }
}

}  // namespace muster
