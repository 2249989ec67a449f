// A table that holds nothing but numbers, perhaps below a title and a header.
#pragma once

#include <string>
#include <vector>

#include "tools/formats/table.h"

namespace ortlite::cli {

// Its rows all have a cell for each of `columns`. They refer to the Table.
struct NumberTable {
  std::vector<Table::Row> rows;
  std::vector<size_t> columns;  // Those that hold data: no empty ones at the sides, and no row numbers.
  const Table::Row* header = nullptr;
  bool has_row_numbers = false;
};

// Throws, with the row and the column, if the rows are ragged or it is unclear where the numbers begin.
NumberTable FindNumbers(const Table& table);

// Whether a table that was cut at its commas may be one column with decimal commas, which needs no semicolon.
bool MayBeOneColumn(const Table& table);

}  // namespace ortlite::cli
