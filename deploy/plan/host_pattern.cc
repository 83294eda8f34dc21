#include "deploy/plan/host_pattern.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/limits.h"

namespace muster {
namespace {

// The longest name that DNS allows.
constexpr size_t kLongestHostName = 253;

struct NumberRange {
  int64_t first = 0;
  int64_t last = 0;
  int width = 0;
};

// Plain text, then the ranges of the brackets after it.
struct PatternPiece {
  absl::string_view text;
  std::vector<NumberRange> ranges;
};

bool ReadRangeEnd(absl::string_view text, int64_t& number) {
  return text.size() <= 18 && std::all_of(text.begin(), text.end(), absl::ascii_isdigit) &&
         absl::SimpleAtoi(text, &number);
}

absl::StatusOr<NumberRange> ParseNumberRange(absl::string_view text) {
  const size_t dash = text.find('-');
  const absl::string_view first = absl::StripAsciiWhitespace(text.substr(0, dash));
  const absl::string_view last =
      dash == absl::string_view::npos ? first : absl::StripAsciiWhitespace(text.substr(dash + 1));
  NumberRange range = {.width = static_cast<int>(first.size())};
  if (!ReadRangeEnd(first, range.first) || !ReadRangeEnd(last, range.last)) {
    return InvalidArgument(Quoted(text), " is not a range; write it like n[01-04,07]");
  }
  if (range.first > range.last) {
    return InvalidArgument("the range ", text, " runs backwards; put the lower number first");
  }
  return range;
}

absl::StatusOr<std::vector<PatternPiece>> ParsePattern(absl::string_view pattern) {
  std::vector<PatternPiece> pieces;
  while (true) {
    const size_t open = pattern.find('[');
    const size_t close = pattern.find(']');
    PatternPiece& piece = pieces.emplace_back(PatternPiece{.text = pattern.substr(0, open)});
    if (open == close) return pieces;
    if (close == absl::string_view::npos || close < open) {
      return InvalidArgument("its brackets do not match");
    }
    const absl::string_view inside = pattern.substr(open + 1, close - open - 1);
    for (const absl::string_view text : absl::StrSplit(inside, ',')) {
      ASSIGN_OR_RETURN(piece.ranges.emplace_back(), ParseNumberRange(text));
    }
    pattern.remove_prefix(close + 1);
  }
}

absl::Status CheckPatternSize(const std::vector<PatternPiece>& pieces, int64_t limit) {
  double names = 1;
  size_t longest = 0;
  for (const PatternPiece& piece : pieces) {
    double numbers = 0;
    size_t widest = 0;
    for (const NumberRange& range : piece.ranges) {
      numbers += static_cast<double>(range.last - range.first + 1);
      widest =
          std::max<size_t>(widest, std::max<size_t>(range.width, absl::StrCat(range.last).size()));
    }
    names *= std::max(numbers, 1.0);
    longest += piece.text.size() + widest;
  }
  if (longest > kLongestHostName) {
    return InvalidArgument("a host's name has at most ", kLongestHostName, " characters");
  }
  const double others = static_cast<double>(kMaxTasks - limit);
  return CheckHostListSize(others + names, names * static_cast<double>(longest));
}

void AppendNames(absl::Span<const PatternPiece> pieces, std::string prefix,
                 std::vector<std::string>& names) {
  absl::StrAppend(&prefix, pieces.front().text);
  for (const NumberRange& range : pieces.front().ranges) {
    for (int64_t number = range.first; number <= range.last; ++number) {
      AppendNames(pieces.subspan(1), absl::StrFormat("%s%0*d", prefix, range.width, number), names);
    }
  }
  if (pieces.size() == 1) names.push_back(std::move(prefix));
}

}  // namespace

absl::Status CheckHostListSize(double entries, double bytes) {
  if (entries > kMaxTasks) {
    return absl::OutOfRangeError(absl::StrCat("too many hosts; the limit is ", kMaxTasks));
  }
  if (bytes <= kMostHostBytes) return absl::OkStatus();
  return absl::OutOfRangeError(absl::StrCat("too many hosts with such long names; the limit is ",
                                            HumanBytes(kMostHostBytes), " for all of them"));
}

std::vector<absl::string_view> SplitOutsideBrackets(absl::string_view text,
                                                    absl::string_view separators,
                                                    absl::string_view brackets) {
  std::vector<absl::string_view> pieces;
  bool inside = false;
  size_t start = 0;
  for (size_t i = 0; i <= text.size(); ++i) {
    if (i < text.size() && (inside || !absl::StrContains(separators, text[i]))) {
      inside = text[i] == brackets[0] || (inside && text[i] != brackets[1]);
      continue;
    }
    if (i > start) pieces.push_back(text.substr(start, i - start));
    start = i + 1;
  }
  return pieces;
}

absl::StatusOr<std::vector<std::string>> ExpandHostPattern(absl::string_view pattern,
                                                           int64_t limit) {
  const auto pieces = ParsePattern(pattern);
  RETURN_IF_ERROR(
      Annotate(pieces.ok() ? CheckPatternSize(*pieces, limit) : pieces.status(), Quoted(pattern)));
  std::vector<std::string> names;
  AppendNames(*pieces, "", names);
  return names;
}

}  // namespace muster
