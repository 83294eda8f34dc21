#include "client/report/table.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"

namespace muster {

std::string OneLine(absl::string_view bytes) {
  return absl::StrReplaceAll(Printable(absl::StripAsciiWhitespace(bytes)),
                             {{"\n", " "}, {"\t", " "}});
}

std::string Table::Format(const Style& style) const {
  const std::vector<Cell>& headings = rows_.front();
  std::vector<int> widths(headings.size());
  for (size_t row = 1; row < rows_.size(); ++row) {
    for (size_t column = 0; column < widths.size(); ++column) {
      widths[column] = std::max(widths[column], TextWidth(OneLine(rows_[row][column].text)));
    }
  }
  while (!widths.empty() && widths.back() == 0) widths.pop_back();
  if (widths.empty()) return "";

  std::string text;
  for (const std::vector<Cell>& row : rows_) {
    int padding = 0;
    for (size_t column = 0; column < widths.size(); ++column) {
      const bool blank = row[column].text.empty();
      if (widths[column] == 0 || (blank && column + 1 == widths.size())) continue;
      const std::string cell = blank ? "-" : OneLine(row[column].text);
      text.append(padding, ' ');
      text += style.Paint(&row == &headings ? Tone::kFaint : row[column].tone, cell);
      padding = std::max(widths[column], TextWidth(headings[column].text)) - TextWidth(cell) + 2;
    }
    text += '\n';
  }
  return text;
}

}  // namespace muster
