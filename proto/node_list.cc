#include "proto/node_list.h"

#include <cstdint>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/string_view.h"

namespace muster {
namespace {

// A name such as "gpu08", split before its last digits. They are empty if there are none, or too
// many for a number.
struct NumberedName {
  explicit NumberedName(absl::string_view name) : stem(name) {
    const size_t start = name.find_last_not_of("0123456789") + 1;
    if (name.size() - start > 9 || !absl::SimpleAtoi(name.substr(start), &number)) return;
    stem = name.substr(0, start);
    digits = name.substr(start);
  }

  absl::string_view stem;
  absl::string_view digits;
  int64_t number = 0;
};

// Writes the numbers of names that have one stem, such as "08-11,13". Each number of a range is at
// least as wide as its first.
std::string FormatNumberRanges(const NumberedName* first, const NumberedName* end) {
  std::vector<std::string> ranges;
  while (first != end) {
    const NumberedName* last = first;
    const int width = static_cast<int>(first->digits.size());
    while (last + 1 != end && last[1].digits == absl::StrFormat("%0*d", width, last->number + 1)) {
      ++last;
    }
    ranges.push_back(last == first ? std::string(first->digits)
                                   : absl::StrCat(first->digits, "-", last->digits));
    first = last + 1;
  }
  return absl::StrJoin(ranges, ",");
}

}  // namespace

std::string FormatNodeList(const std::vector<std::string>& names) {
  const std::vector<NumberedName> split(names.begin(), names.end());
  std::vector<std::string> groups;
  for (size_t first = 0, end = 0; first < split.size(); first = end) {
    const auto has_same_stem = [&](const NumberedName& name) {
      return name.stem == split[first].stem && !name.digits.empty() && !split[first].digits.empty();
    };
    for (end = first + 1; end < split.size() && has_same_stem(split[end]);) ++end;
    if (end == first + 1) {
      groups.push_back(names[first]);
    } else {
      const std::string ranges = FormatNumberRanges(split.data() + first, split.data() + end);
      groups.push_back(absl::StrCat(split[first].stem, "[", ranges, "]"));
    }
  }
  return absl::StrJoin(groups, ",");
}

std::string FormatTasksPerNode(const std::vector<int>& counts) {
  std::vector<std::string> runs;
  for (size_t first = 0, end = 0; first < counts.size(); first = end) {
    while (end < counts.size() && counts[end] == counts[first]) ++end;
    runs.push_back(absl::StrCat(counts[first]));
    if (end - first > 1) absl::StrAppend(&runs.back(), "(x", end - first, ")");
  }
  return absl::StrJoin(runs, ",");
}

}  // namespace muster
