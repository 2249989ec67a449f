// Fitting the rows and columns of a table to the shapes of inputs.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/formats/table.h"
#include "tools/inputs/feed.h"

namespace ortlite::cli {

// The first arrangement that the input takes. The elements keep their order in all of them.
std::optional<Shape> ShapeFor(int64_t rows, int64_t columns, const ValueInfo& declared);

// The elements of one sample, if the input fixes all axes after its first.
std::optional<int64_t> ColumnsTakenBy(const ValueInfo& declared);

struct TablePart {
  const ValueInfo* input = nullptr;
  Tensor cells;        // [rows, columns]
  std::string advice;  // For the error if they do not fit.
};

// All rows at once where the inputs take that, and else a run for each.
std::vector<Feed> FeedsOf(const std::vector<TablePart>& parts, std::span<const Table::Row> rows);

// "row 7" for the position of each.
std::function<std::string(int64_t)> RowNames(std::span<const Table::Row> rows);

}  // namespace ortlite::cli
