#include "tools/inputs/cell_values.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/error.h"
#include "core/tensor/shape.h"
#include "core/unicode.h"
#include "tools/inputs/conform.h"
#include "tools/support/numbers.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

using Plain = FunctionRef<std::string_view(int64_t)>;
using Refuse = FunctionRef<void(int64_t, std::string_view)>;

// A spreadsheet saves a number of 12 digits or more as it shows it, such as 1.23457E+11.
bool HasLostDigits(std::string_view plain, Exact value) {
  constexpr Exact kLeastShortened = 1e11;
  const size_t exponent = plain.find_first_of("eE");
  if (exponent == std::string_view::npos || std::abs(value) < kLeastShortened) return false;
  const auto digits = std::ranges::count_if(plain.substr(0, exponent), [](char letter) { return letter >= '0'; });
  return std::abs(value) >= std::pow(Exact{10}, digits);
}

// "-1.50E+2" becomes "-150". Empty if it has a fraction, or more digits than any integer. This moves the point in the
// text, since mingw reads even a long double through a double.
std::string AsInteger(std::string_view plain) {
  constexpr int64_t kMostDigits = std::numeric_limits<uint64_t>::digits10 + 1;
  const size_t mark = plain.find_first_of("eE");
  const bool negative = plain.starts_with('-');
  std::string digits(plain.substr(0, mark).substr(negative ? 1 : 0));
  std::string_view power = mark == std::string_view::npos ? "0" : plain.substr(mark + 1);
  if (power.starts_with('+')) power.remove_prefix(1);
  const std::optional<int> exponent = ParseNumber<int>(power);
  if (!exponent) return {};
  const int64_t point = static_cast<int64_t>(std::min(digits.find('.'), digits.size())) + *exponent;
  std::erase(digits, '.');
  const size_t first = digits.find_first_not_of('0');
  if (first == std::string::npos) return digits;
  const auto last = static_cast<int64_t>(digits.find_last_not_of('0'));
  if (last >= point || point - static_cast<int64_t>(first) > kMostDigits) return {};
  digits.resize(point, '0');
  return (negative ? "-" : "") + digits;
}

// Integers never pass through a double. Nothing if `Wide` cannot hold the number.
template <typename Wide>
std::optional<Wide> ParseAs(std::string_view plain) {
  const std::optional<Wide> value = ParseNumber<Wide>(plain);
  if (value || std::is_floating_point_v<Wide>) return value;
  return ParseNumber<Wide>(AsInteger(plain));
}

bool AllAreIntegers(int64_t count, Plain plain) {
  for (int64_t position = 0; position < count; ++position) {
    if (!ParseNumber<int64_t>(plain(position))) return false;
  }
  return true;
}

template <typename Wide>
Tensor ConvertThrough(const Shape& shape, DType dtype, Plain plain, Refuse refuse) {
  const auto misfit = [&] { return fmt::format("does not fit the {} that the model takes", Name(dtype)); };
  Tensor wide(kDTypeOf<Wide>, shape);
  const std::span<Wide> values = wide.values<Wide>();
  for (int64_t position = 0; position < std::ssize(values); ++position) {
    const std::string_view text = plain(position);
    const std::optional<Wide> value = ParseAs<Wide>(text);
    if (!value) refuse(position, misfit());
    values[position] = value.value_or(0);
    if (std::is_integral_v<Wide> && HasLostDigits(text, values[position]))
      refuse(position, "lacks the integer's last digits. Save the table with all of them");
  }
  if (dtype == wide.dtype()) return wide;
  Tensor converted = ConvertTensor(wide, dtype);
  if (const std::optional<int64_t> lost = FirstLostValue(wide, converted)) refuse(*lost, misfit());
  return converted;
}

}  // namespace

Tensor ConvertNumbers(const Shape& shape, DType dtype, Plain plain, Refuse refuse) {
  if (dtype == DType::kUndefined) dtype = AllAreIntegers(ElementCount(shape), plain) ? DType::kInt64 : DType::kFloat32;
  if (dtype == DType::kUint64) return ConvertThrough<uint64_t>(shape, dtype, plain, refuse);
  return (kWholeTypes.Has(dtype) ? ConvertThrough<int64_t> : ConvertThrough<double>)(shape, dtype, plain, refuse);
}

CellNumbers::CellNumbers(std::span<const Table::Row> rows, std::span<const size_t> columns, char separator,
                         EmptyCell empty)
    : rows_(rows), empty_(empty), spelling_(separator) {
  for (const Table::Row& row : rows) {
    for (const size_t column : columns) {
      const std::string_view cell = Trimmed(row.cells[column]);
      if (!IsAbsent(cell)) spelling_.Survey(cell, row.number, column);
    }
  }
}

Tensor CellNumbers::Read(std::span<const size_t> columns, DType dtype) const {
  const int64_t width = std::ssize(columns);
  std::string buffer;
  bool has_nan = false;
  const auto plain = [&](int64_t position) -> std::string_view {
    const Table::Row& row = rows_[position / width];
    const size_t column = columns[position % width];
    const std::string_view cell = Trimmed(row.cells[column]);
    if (!IsAbsent(cell)) return spelling_.Plain(cell, row.number, column, buffer);
    if (cell.empty() && empty_ == EmptyCell::kZero) return "0";
    has_nan = true;
    return "nan";
  };
  const auto refuse = [&](int64_t position, std::string_view reason) {
    const Table::Row& row = rows_[position / width];
    const size_t column = columns[position % width];
    if (row.cells[column].empty())
      Invalid("{} is empty, and the {} that the model takes has no NaN", PlaceText(row.number, column), Name(dtype));
    Invalid("{}: {} {}", PlaceText(row.number, column), Quoted(row.cells[column]), reason);
  };
  Tensor numbers = ConvertNumbers({std::ssize(rows_), width}, dtype, plain, refuse);
  if (has_nan) Note("the numbers that are missing in a table are NaN");
  return numbers;
}

Tensor ReadTexts(std::span<const Table::Row> rows, std::span<const size_t> columns) {
  Tensor texts(DType::kString, {std::ssize(rows), std::ssize(columns)});
  auto text = texts.values<std::string>().begin();
  for (const Table::Row& row : rows) {
    for (const size_t column : columns) {
      if (!IsUtf8(row.cells[column]))
        Invalid("{} is not UTF-8. Save the table as CSV UTF-8", PlaceText(row.number, column));
      *text++ = row.cells[column];
    }
  }
  return texts;
}

}  // namespace ortlite::cli
