// The numbers of a table, perhaps below a title and a header, and beside columns of text.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/formats/table.h"

namespace ortlite::cli {

// Its rows all have a cell for each of `columns`. They refer to the Table.
struct NumberTable {
  std::vector<Table::Row> rows;
  std::vector<size_t> columns;  // Those that hold data: no empty ones at the sides, no row numbers and no text.
  const Table::Row* header = nullptr;
};

// Throws, with the row and the column, if the rows are ragged or it is unclear where the numbers begin.
// `wanted` is the number of columns that the input takes, if that is fixed.
NumberTable FindNumbers(const Table& table, std::optional<int64_t> wanted);

// Whether the column has no number, and a word. One with both holds numbers, of which some are mistyped.
bool HoldsText(std::span<const Table::Row> rows, size_t column);

// Those of `candidates` that are neither text nor the rows' labels, with a note on the others. Throws if in doubt.
std::vector<size_t> NumberColumns(const Table::Row& header, std::span<const Table::Row> rows,
                                  std::span<const size_t> candidates, std::optional<int64_t> wanted);

// For the error if these columns do not fit an input.
std::string ColumnAdvice(const Table::Row& header, std::span<const size_t> columns);

// Whether a table that was cut at its commas may be one column with decimal commas, which needs no semicolon.
bool MayBeOneColumn(const Table& table);

}  // namespace ortlite::cli
