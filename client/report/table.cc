#include "client/report/table.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"

namespace muster {
namespace {

constexpr int kColumnGap = 2;
// The last column is cut to the first width before a column is left out, and
// to the second once none is left to spare.
constexpr int kNarrowLastColumn = 18;
constexpr int kNarrowestLastColumn = 8;

}  // namespace

std::string OneLine(absl::string_view bytes) {
  return absl::StrReplaceAll(Printable(absl::StripAsciiWhitespace(bytes)),
                             {{"\n", " "}, {"\t", " "}});
}

std::vector<int> Table::Widths() const {
  std::vector<int> widths(rows_[0].size());
  for (size_t column = 0; column < widths.size(); ++column) {
    int& width = widths[column];
    for (size_t row = 1; row < rows_.size(); ++row) {
      width = std::max(width, TextWidth(OneLine(rows_[row][column].text)));
    }
    if (width > 0) width = std::max(width, TextWidth(rows_[0][column].text));
  }
  while (!widths.empty() && widths.back() == 0) widths.pop_back();
  return widths;
}

void Table::Narrow(std::vector<int>& widths, int columns) const {
  int excess = -kColumnGap - columns;
  for (const int width : widths) excess += width > 0 ? width + kColumnGap : 0;
  const int cuttable = std::max(widths.back() - kNarrowLastColumn, 0);
  for (const std::string& heading : expendable_) {
    for (size_t column = 0; column + 1 < widths.size() && excess > cuttable; ++column) {
      if (rows_[0][column].text != heading || widths[column] == 0) continue;
      excess -= widths[column] + kColumnGap;
      widths[column] = 0;
    }
  }
  widths.back() -= std::clamp(excess, 0, std::max(widths.back() - kNarrowestLastColumn, 0));
}

std::string Table::Format(const Style& style) const {
  std::vector<int> widths = Widths();
  if (widths.empty()) return "";
  if (!expendable_.empty() && style.columns > 0) Narrow(widths, style.columns);

  std::string text;
  for (const std::vector<Cell>& row : rows_) {
    int padding = 0;
    for (size_t column = 0; column < widths.size(); ++column) {
      const bool blank = row[column].text.empty();
      if (widths[column] == 0 || (blank && column + 1 == widths.size())) continue;
      const std::string cell = blank ? "-" : Shorten(OneLine(row[column].text), widths[column]);
      text.append(padding, ' ');
      text += style.Paint(&row == rows_.data() ? Tone::kFaint : row[column].tone, cell);
      padding = widths[column] - TextWidth(cell) + kColumnGap;
    }
    text += '\n';
  }
  return text;
}

}  // namespace muster
