// Text in aligned columns.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "client/report/style.h"

namespace muster {

struct Cell {
  // NOLINTBEGIN(google-explicit-constructor): a row reads as a list of strings.
  Cell(std::string text, Tone tone = Tone::kPlain) : text(std::move(text)), tone(tone) {}
  Cell(const char* text) : text(text) {}
  // NOLINTEND(google-explicit-constructor)

  std::string text;
  Tone tone = Tone::kPlain;
};

// A column that is empty in every row is left out; other empty cells show "-".
// Cells may hold any bytes, and are made printable.
class Table {
 public:
  explicit Table(std::vector<Cell> headings) : rows_{std::move(headings)} {}

  // A row has one cell for each heading.
  void Add(std::vector<Cell> row) { rows_.push_back(std::move(row)); }
  // On a terminal that is too narrow, leaves out the columns with these headings
  // one by one, and then cuts the last column short.
  void FitTerminal(std::vector<std::string> expendable) { expendable_ = std::move(expendable); }
  // Returns whole lines, and none for a table without rows.
  std::string Format(const Style& style) const;

 private:
  // Returns the width of each column, or 0 for one that is left out.
  std::vector<int> Widths() const;
  void Narrow(std::vector<int>& widths, int columns) const;

  std::vector<std::vector<Cell>> rows_;
  std::vector<std::string> expendable_;
};

// Returns any bytes as text that is printable and on one line.
std::string OneLine(absl::string_view bytes);

}  // namespace muster
