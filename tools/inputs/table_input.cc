#include "tools/inputs/table_input.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/error.h"
#include "core/tensor/shape.h"
#include "tools/formats/cell_numbers.h"
#include "tools/formats/content.h"
#include "tools/formats/number_table.h"
#include "tools/formats/text_file.h"
#include "tools/inputs/conform.h"
#include "tools/support/numbers.h"
#include "tools/support/tensor_text.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

// A spreadsheet saves a number of 12 digits or more as it shows it, such as 1.23457E+11.
bool HasLostDigits(std::string_view plain, Exact value) {
  constexpr Exact kLeastShortened = 1e11;
  const size_t exponent = plain.find_first_of("eE");
  if (exponent == std::string_view::npos || std::abs(value) < kLeastShortened) return false;
  const auto digits = std::ranges::count_if(plain.substr(0, exponent), [](char letter) { return letter >= '0'; });
  return std::abs(value) >= std::pow(Exact{10}, digits);
}

// Integers never pass through a double. Nothing if `Wide` cannot hold the number.
template <typename Wide>
std::optional<Wide> ParseAs(const std::string& plain) {
  const std::optional<Wide> value = ParseNumber<Wide>(plain);
  if (value || std::is_floating_point_v<Wide>) return value;
  if (plain.find_first_of(".eE") == std::string::npos) return std::nullopt;
  const std::optional<Exact> exact = ParseNumber<Exact>(plain);
  const bool fits = exact && *exact == std::trunc(*exact) && *exact >= std::numeric_limits<Wide>::lowest() &&
                    *exact <= std::numeric_limits<Wide>::max();
  return fits ? std::optional(static_cast<Wide>(*exact)) : std::nullopt;
}

class Converter {
 public:
  Converter(const NumberTable& numbers, char separator) : numbers_(numbers), spelling_(separator) {
    for (const Table::Row& row : numbers.rows) {
      for (const size_t column : numbers.columns) spelling_.Survey(row.cells[column], row.number, column);
    }
  }

  // [rows, columns]. Without a type it is int64 or float32, as a typed value is.
  Tensor As(DType dtype) const {
    if (dtype == DType::kUndefined) dtype = AllAreIntegers() ? DType::kInt64 : DType::kFloat32;
    if (dtype == DType::kUint64) return Through<uint64_t>(dtype);
    return kWholeTypes.Has(dtype) ? Through<int64_t>(dtype) : Through<double>(dtype);
  }

 private:
  int64_t width() const { return std::ssize(numbers_.columns); }
  int64_t size() const { return std::ssize(numbers_.rows) * width(); }

  std::string Plain(int64_t position) const {
    const Table::Row& row = numbers_.rows[position / width()];
    const size_t column = numbers_.columns[position % width()];
    return spelling_.Plain(row.cells[column], row.number, column);
  }

  [[noreturn]] void Refuse(int64_t position, std::string_view reason) const {
    const Table::Row& row = numbers_.rows[position / width()];
    const size_t column = numbers_.columns[position % width()];
    Invalid("{}: {} {}", PlaceText(row.number, column), Quoted(row.cells[column]), reason);
  }

  bool AllAreIntegers() const {
    for (int64_t position = 0; position < size(); ++position) {
      if (!ParseNumber<int64_t>(Plain(position))) return false;
    }
    return true;
  }

  template <typename Wide>
  Tensor Through(DType dtype) const {
    const std::string misfit = fmt::format("does not fit the {} that the model takes", Name(dtype));
    Tensor wide(kDTypeOf<Wide>, {std::ssize(numbers_.rows), width()});
    const std::span<Wide> values = wide.values<Wide>();
    for (int64_t position = 0; position < std::ssize(values); ++position) {
      const std::string plain = Plain(position);
      const std::optional<Wide> value = ParseAs<Wide>(plain);
      if (!value) Refuse(position, misfit);
      if (std::is_integral_v<Wide> && HasLostDigits(plain, *value))
        Refuse(position, "lacks the integer's last digits. Save the table with all of them");
      values[position] = *value;
    }
    if (dtype == wide.dtype()) return wide;
    Tensor converted = ConvertTensor(wide, dtype);
    if (const std::optional<int64_t> lost = FirstLostValue(wide, converted)) Refuse(*lost, misfit);
    return converted;
  }

  const NumberTable& numbers_;
  NumberSpelling spelling_;
};

// The first arrangement that the input takes. The elements keep their order in all of them.
std::optional<Shape> ShapeFor(int64_t rows, int64_t columns, const ValueInfo& declared) {
  if (!declared.shape) return Shape{rows, columns};
  const std::vector<Dimension>& axes = *declared.shape;
  const int rank = static_cast<int>(axes.size());
  std::vector<Shape> shapes;
  // Side by side among axes of size 1, and as far back as possible.
  const auto add_placed = [&](const Shape& sizes) {
    for (int first = rank - static_cast<int>(sizes.size()); first >= 0; --first)
      std::ranges::copy(sizes, shapes.emplace_back(rank, 1).begin() + first);
  };
  add_placed({rows, columns});
  if (rows == 1 || columns == 1) add_placed({rows * columns});
  if (rank == 0) shapes.emplace_back();
  if (rank > 2) {
    // A column is more likely one signal than a batch of single numbers.
    std::ranges::stable_partition(shapes, [](const Shape& shape) { return shape[0] == 1; });
    // Each row is one flattened sample.
    Shape& batch = shapes.emplace_back(Shape{rows});
    for (int axis = 1; axis < rank; ++axis) batch.push_back(axes[axis].size.value_or(1));
  }
  const auto found = std::ranges::find_if(
      shapes, [&](const Shape& shape) { return Fits(shape, axes) && ElementCount(shape) == rows * columns; });
  return found != shapes.end() ? std::optional(*found) : std::nullopt;
}

Tensor Arrange(const Table& table, const ValueInfo& declared) {
  const NumberTable numbers = FindNumbers(table);
  const Tensor tensor = Converter(numbers, table.separator()).As(declared.dtype);
  const int64_t rows = tensor.shape()[0];
  const int64_t columns = tensor.shape()[1];
  const std::optional<Shape> shape = ShapeFor(rows, columns, declared);
  if (!shape) {
    Invalid("it has {} of {}, but input {} is {}", Counted(rows, "row"), Counted(columns, "column"),
            Quoted(declared.name), DescribeType(declared));
  }
  Note(fmt::format("input {}: a table of {}{}{}, as {}", Quoted(declared.name), Counted(columns, "column"),
                   numbers.has_row_numbers ? " beside its row numbers" : "",
                   numbers.header != nullptr ? fmt::format(", below the header in row {}", numbers.header->number) : "",
                   ToString(TensorType{tensor.dtype(), *shape})));
  return tensor.Reshaped(*shape);
}

// As in 1,05. No spreadsheet writes an integer so.
void RefuseLeadingZeros(const Table& table) {
  for (const Table::Row& row : table.rows()) {
    if (row.cells.size() == 2 && row.cells[1].size() > 1 && row.cells[1].starts_with('0'))
      Invalid("{}: {} may be the end of a number", PlaceText(row.number, 1), Quoted(row.cells[1]));
  }
}

Tensor ReadTable(const InputFile& file, const ValueInfo& declared) {
  if (declared.dtype != DType::kUndefined && !kRealTypes.Has(declared.dtype))
    Invalid("input {} is {}, and a table gives numbers", Quoted(declared.name), DescribeType(declared));
  const Table table(DecodeText(ReadFile(file)));
  const bool may_be_one_column = !kWholeTypes.Has(declared.dtype) && MayBeOneColumn(table);
  try {
    if (may_be_one_column && ShapeFor(std::ssize(table.rows()), 1, declared)) RefuseLeadingZeros(table);
    return Arrange(table, declared);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kInvalid || !may_be_one_column) throw;
    // A header of one cell and an input that takes no second column leave no doubt.
    const Table::Row& first = table.rows().front();
    if (first.cells.size() == 1 && !IsNumber(first.cells[0]) && !ShapeFor(std::ssize(table.rows()) - 1, 2, declared))
      return Arrange(Table(DecodeText(ReadFile(file)), ';'), declared);
    Invalid("{}. If it is one column with decimal commas, put the line sep=; at its top", error.what());
  }
}

}  // namespace

Tensor ReadTableInput(const InputFile& file, const ValueInfo& declared) {
  try {
    return ReadTable(file, declared);
  } catch (const Error& error) {
    Fail(error.kind(), "cannot read the table {}: {}", Quoted(file.path()), error.what());
  }
}

}  // namespace ortlite::cli
