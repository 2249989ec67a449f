// From the cells of a table to elements of a tensor.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "core/function_ref.h"
#include "ortlite/tensor.h"
#include "tools/formats/cell_numbers.h"
#include "tools/formats/table.h"

namespace ortlite::cli {

// `plain` gives each number as std::from_chars takes it. `refuse` throws for one that `dtype` cannot hold, and gets
// its position and the reason. Without a type the result is int64 or float32, as a typed value is.
Tensor ConvertNumbers(const Shape& shape, DType dtype, FunctionRef<std::string_view(int64_t)> plain,
                      FunctionRef<void(int64_t, std::string_view)> refuse);

// What an empty cell is. Unless that is refused, NA, null and their like are NaN.
enum class EmptyCell : uint8_t { kRefused, kNan, kZero };

class CellNumbers {
 public:
  // `columns` are all that hold numbers, since they share one decimal mark. Throws at a cell that is no number.
  CellNumbers(std::span<const Table::Row> rows, std::span<const size_t> columns, char separator, EmptyCell empty);

  // Some of those columns, as [rows, columns].
  Tensor Read(std::span<const size_t> columns, DType dtype) const;

 private:
  bool IsAbsent(std::string_view cell) const { return empty_ != EmptyCell::kRefused && IsMissingValue(cell); }

  std::span<const Table::Row> rows_;
  EmptyCell empty_;
  NumberSpelling spelling_;
};

// Strings, as [rows, columns]. Throws at a cell that is not UTF-8.
Tensor ReadTexts(std::span<const Table::Row> rows, std::span<const size_t> columns);

}  // namespace ortlite::cli
