#include "client/agent/output/recent_output.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/limits.h"

namespace muster {
namespace {

// A stream keeps at least this much, and at most twice as much. The errors of 8 workers under one
// torchrun fit, with their C++ frames.
constexpr size_t kRecentBytes = 96 * kKiB;
// A tail is made from more than it holds, since redrawn lines fall away.
constexpr size_t kRawTailBytes = 4 * kMaxTailBytes;
// Bytes that come within this time of each other share one time.
constexpr absl::Duration kTimeResolution = absl::Milliseconds(10);
constexpr size_t kMostTimes = 1024;

absl::string_view LastBytes(absl::string_view bytes, size_t most) {
  return bytes.substr(bytes.size() - std::min(bytes.size(), most));
}

std::string AsLeftOnScreen(absl::string_view bytes) {
  std::string text;
  size_t line_start = 0;
  bool returned = false;
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (absl::StartsWith(bytes.substr(i), "\x1b[")) {
      i += 2;
      while (i < bytes.size() && bytes[i] >= ' ' && bytes[i] < '@') ++i;
    } else if (bytes[i] == '\r') {
      returned = true;
    } else {
      if (returned && bytes[i] != '\n') text.resize(line_start);
      returned = false;
      text += bytes[i];
      if (bytes[i] == '\n') line_start = text.size();
    }
  }
  return text;
}

}  // namespace

void RecentOutput::Add(v1::LogChunk::Stream stream, absl::string_view bytes, absl::Time now) {
  Buffer& buffer = buffers_[stream];
  if (buffer.times.empty() || now - buffer.times.back().at >= kTimeResolution) {
    if (buffer.times.size() == kMostTimes) {
      buffer.times.erase(buffer.times.begin(), buffer.times.begin() + kMostTimes / 2);
    }
    buffer.times.push_back({buffer.end_offset, now});
  }
  buffer.end_offset += bytes.size();
  if (bytes.size() >= kRecentBytes) {
    buffer.bytes.clear();
  } else if (buffer.bytes.size() + bytes.size() > 2 * kRecentBytes) {
    buffer.bytes.erase(0, buffer.bytes.size() + bytes.size() - kRecentBytes);
  }
  const absl::string_view kept = LastBytes(bytes, kRecentBytes);
  buffer.bytes.append(kept.data(), kept.size());
}

std::string RecentOutput::Tail(v1::LogChunk::Stream stream) const {
  return ReadableTail(LastBytes(buffers_[stream].bytes, kRawTailBytes));
}

PrintedText RecentOutput::Text(const Buffer& buffer) {
  PrintedText printed;
  // Most output has nothing to redraw, and is taken as it is.
  const bool plain = buffer.bytes.find('\r') == std::string::npos &&
                     buffer.bytes.find('\x1b') == std::string::npos;
  printed.text = plain ? buffer.bytes : AsLeftOnScreen(buffer.bytes);
  // Redrawing keeps every newline, so lines have the same numbers in both texts.
  const size_t start_offset = buffer.end_offset - buffer.bytes.size();
  auto counted = buffer.bytes.begin();
  size_t line = 0;
  for (const auto& [offset, at] : buffer.times) {
    const auto next = buffer.bytes.begin() + (std::max(offset, start_offset) - start_offset);
    line += std::count(counted, next, '\n');
    counted = next;
    printed.times[line] = at;
  }
  return printed;
}

v1::TaskError RecentOutput::FirstError(const UserPatterns& patterns) const {
  return FindFirstError(
      {Text(buffers_[v1::LogChunk::STDERR]), Text(buffers_[v1::LogChunk::STDOUT])}, absl::Now(),
      patterns);
}

std::string ReadableTail(absl::string_view bytes) {
  std::string text = Printable(AsLeftOnScreen(bytes));
  if (text.size() <= kMaxTailBytes) return text;
  size_t start = text.size() - kMaxTailBytes;
  if (const size_t newline = text.find('\n', start - 1); newline < start + kMaxTailBytes / 2) {
    start = newline + 1;
  }
  while (!StartsCharacter(text[start])) ++start;
  return text.substr(start);
}

}  // namespace muster
