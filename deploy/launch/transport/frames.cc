#include "deploy/launch/transport/frames.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace muster {
namespace {

constexpr char kEscape[] = "\020";
constexpr char kEscapedEscape[] = "\020e";
constexpr char kEscapedNewline[] = "\020n";

}  // namespace

std::string EncodeFrame(absl::string_view payload) {
  return absl::StrCat(
      kFrameMark,
      absl::StrReplaceAll(payload, {{"\n", kEscapedNewline}, {kEscape, kEscapedEscape}}), "\n");
}

std::vector<std::string> FrameDecoder::Feed(absl::string_view bytes) {
  std::vector<std::string> payloads;
  while (!bytes.empty()) {
    const size_t end = std::min(bytes.find('\n'), bytes.size());
    line_.append(bytes.data(), end);
    if (!marked_) {
      const size_t mark = absl::string_view(line_).find(kFrameMark);
      marked_ = mark != absl::string_view::npos;
      // Of a line without a mark, only the end is kept, since a mark may begin there.
      const size_t noise = line_.size() - std::min(line_.size(), kFrameMark.size());
      line_.erase(0, marked_ ? mark + kFrameMark.size() : noise);
    }
    if (end == bytes.size()) break;
    bytes.remove_prefix(end + 1);
    if (marked_) {
      payloads.push_back(
          absl::StrReplaceAll(line_, {{kEscapedNewline, "\n"}, {kEscapedEscape, kEscape}}));
    }
    line_.clear();
    marked_ = false;
  }
  return payloads;
}

}  // namespace muster
