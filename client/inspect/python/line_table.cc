#include "client/inspect/python/line_table.h"

#include <climits>

namespace muster::inspect {
namespace {

// In 3.9, each pair of bytes advances the offset, and then the line that starts at that offset.
int64_t LineFromSteps(absl::string_view table, int64_t line, int64_t offset) {
  int64_t start = 0;
  for (size_t i = 0; i + 1 < table.size(); i += 2) {
    start += static_cast<uint8_t>(table[i]);
    if (start > offset) break;
    line += static_cast<int8_t>(table[i + 1]);
  }
  return line;
}

// In 3.10, each pair of bytes gives the length of a range, and the change of line for that range.
int64_t LineFromRanges(absl::string_view table, int64_t line, int64_t offset) {
  constexpr int8_t kNoLine = -128;
  int64_t end = 0;
  for (size_t i = 0; i + 1 < table.size(); i += 2) {
    end += static_cast<uint8_t>(table[i]);
    const auto change = static_cast<int8_t>(table[i + 1]);
    if (change != kNoLine) line += change;
    if (offset < end) return change == kNoLine ? 0 : line;
  }
  return 0;
}

// Each byte has six bits of the number, lowest first, and a seventh that says that more follow.
// The number's own lowest bit is its sign.
int64_t SignedVarint(absl::string_view bytes) {
  int64_t value = 0;
  for (size_t i = 0; i < bytes.size() && i < 6; ++i) {
    value |= int64_t{bytes[i] & 0x3f} << (6 * i);
    if ((bytes[i] & 0x40) == 0) break;
  }
  return (value & 1) != 0 ? -(value >> 1) : value >> 1;
}

// From 3.11 on, only the first byte of an entry has its top bit set. That byte holds the entry's
// form, and how many two-byte instructions it covers. The other bytes are mostly columns.
int64_t LineFromLocations(absl::string_view table, int64_t line, int64_t offset) {
  constexpr int kSameLine = 10, kTwoLinesOn = 12, kNoColumns = 13, kLong = 14, kNoLocation = 15;
  int64_t end = 0;
  for (size_t i = 0; i < table.size(); ++i) {
    const auto first = static_cast<uint8_t>(table[i]);
    if (first < 0x80) continue;
    const int form = (first >> 3) & 0xf;
    if (form >= kSameLine && form <= kTwoLinesOn) line += form - kSameLine;
    if (form == kNoColumns || form == kLong) line += SignedVarint(table.substr(i + 1));
    end += int64_t{2} * ((first & 7) + 1);
    if (offset < end) return form == kNoLocation ? 0 : line;
  }
  return 0;
}

}  // namespace

int LineOfInstruction(int minor, absl::string_view table, int first_line, int64_t offset) {
  int64_t line = first_line;
  if (offset >= 0) {
    const auto decode = minor == 9    ? LineFromSteps
                        : minor == 10 ? LineFromRanges
                                      : LineFromLocations;
    line = decode(table, first_line, offset);
  }
  return line > 0 && line <= INT_MAX ? static_cast<int>(line) : 0;
}

}  // namespace muster::inspect
