#include "tools/formats/number_table.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/error.h"
#include "tools/formats/cell_numbers.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

using Row = Table::Row;

// A first row of these is data that is missing, and no header.
constexpr std::array kMissingValues = {"na", "n/a", "null", "none", "?"};

// A mistyped number, an amount of money or a spreadsheet's #DIV/0! must not pass for a name either.
bool IsName(std::string_view cell) {
  for (const std::string_view sign : {"(", "$", "\u20ac", "\u00a3", "\u00a5"}) {
    if (cell.size() > sign.size() && cell.starts_with(sign)) cell.remove_prefix(sign.size());
  }
  return !cell.empty() && cell.find_first_of("0123456789+-.#") != 0 &&
         std::ranges::count(kMissingValues, Lowercase(std::string(cell))) == 0;
}

bool IsHeading(const Row& row) {
  return std::ranges::none_of(row.cells, IsNumber) && std::ranges::any_of(row.cells, IsName);
}

size_t FilledCells(const Row& row) { return row.cells.size() - std::ranges::count(row.cells, std::string_view()); }

// Up to its last cell that is not empty.
size_t WidthOf(const Row& row) {
  size_t width = row.cells.size();
  while (width > 0 && row.cells[width - 1].empty()) --width;
  return width;
}

// pandas calls columns without names 0, 1, 2 and so on.
bool CountsColumns(std::span<const std::string_view> cells) {
  int64_t next = 0;
  return std::ranges::all_of(cells, [&](std::string_view cell) { return cell == std::to_string(next++); });
}

// Rows of one cell above a wider header. Above bare numbers, only those that a spreadsheet has padded to their width.
std::span<const Row> SkipTitles(std::span<const Row> rows) {
  const auto wider = std::ranges::find_if(rows, [](const Row& row) { return FilledCells(row) > 1; });
  if (wider == rows.end()) return rows;
  const auto is_title = [&](const Row& row) {
    if (std::ranges::any_of(row.cells, IsNumber)) return false;
    return IsHeading(*wider) || row.empty() || (IsName(row.cells[0]) && row.cells.size() == wider->cells.size());
  };
  return std::all_of(rows.begin(), wider, is_title) ? std::span(wider, rows.end()) : rows;
}

// Returns the rows below it.
std::span<const Row> SkipHeader(std::span<const Row> rows, const Row*& header) {
  if (rows.empty()) return rows;
  const bool numbered =
      rows.size() > 1 && rows[0].cells[0].empty() && CountsColumns(rows[0].cells.subspan(1)) && rows[1].cells[0] == "0";
  if (!numbered && !IsHeading(rows.front())) return rows;
  header = &rows.front();
  return rows.subspan(1);
}

// pandas and R write the rows' numbers under an empty name.
bool CountsRows(const std::vector<Row>& rows, size_t column) {
  int64_t next = rows[0].cells[column] == "0" ? 0 : 1;
  return std::ranges::all_of(rows, [&](const Row& row) { return row.cells[column] == std::to_string(next++); });
}

// pandas writes every float with a decimal mark, so such a row stands out among them.
bool MayStartWithColumnNumbers(const NumberTable& numbers) {
  if (numbers.header != nullptr || numbers.columns.size() < 2 || numbers.rows.size() < 3) return false;
  const auto data_of = [&](const Row& row) { return row.cells.subspan(numbers.columns[0], numbers.columns.size()); };
  const auto has_mark = [](std::string_view cell) { return cell.find_first_of(".,") != std::string_view::npos; };
  return CountsColumns(data_of(numbers.rows[0])) &&
         std::all_of(numbers.rows.begin() + 1, numbers.rows.end(),
                     [&](const Row& row) { return std::ranges::all_of(data_of(row), has_mark); });
}

}  // namespace

NumberTable FindNumbers(const Table& table) {
  NumberTable numbers;
  const std::span<const Row> rows = SkipHeader(SkipTitles(table.rows()), numbers.header);
  if (rows.empty()) Invalid("it holds no numbers");
  const Row& first = numbers.header != nullptr ? *numbers.header : rows.front();
  const size_t width = std::max(WidthOf(first), first.cells.size() > WidthOf(rows.front()) ? 0 : first.cells.size());
  for (const Row& row : rows) {
    // In one column, a blank line is an empty cell.
    if (width > 1 && row.cells.size() == 1 && row.empty()) continue;
    if (WidthOf(row) > width && WidthOf(row) <= first.cells.size())
      Invalid("{} is empty, but {} is not", PlaceText(first.number, width), PlaceText(row.number, WidthOf(row) - 1));
    if (row.cells.size() < width || WidthOf(row) > width) {
      const size_t had = std::max(WidthOf(row), std::min(row.cells.size(), width));
      Invalid("{}: the row has {}, but row {} has {}", PlaceText(row.number, std::min(had, width)),
              Counted(static_cast<int64_t>(had), "cell"), first.number, width);
    }
    numbers.rows.push_back(row);
  }

  size_t column = 0;
  const auto lacks_cell = [&](const Row& row) { return row.cells[column].empty(); };
  while (lacks_cell(first) && std::ranges::all_of(numbers.rows, lacks_cell)) ++column;
  numbers.has_row_numbers = numbers.header != nullptr && lacks_cell(first);
  if (numbers.has_row_numbers && !CountsRows(numbers.rows, column++)) {
    Invalid("{}: the column has no name, so it may hold the rows' labels. Name it, or remove it",
            PlaceText(first.number, column - 1));
  }
  numbers.columns.resize(width - column);
  std::iota(numbers.columns.begin(), numbers.columns.end(), column);
  if (MayStartWithColumnNumbers(numbers)) {
    Invalid("{}: the row may be data, or a header that numbers the columns. Remove it, or write its 0 as 0.0",
            PlaceText(first.number, column));
  }
  return numbers;
}

bool MayBeOneColumn(const Table& table) {
  if (table.separator() != ',' || table.states_separator() || table.rows().empty()) return false;
  const std::span<const Row> rows = table.rows();
  const std::span<const Row> data = rows.subspan(rows[0].cells.size() == 1 && IsHeading(rows[0]) ? 1 : 0);
  const auto is_cut = [](const Row& row) { return row.cells.size() == 2 && !row.cells[1].empty(); };
  return std::ranges::any_of(data, is_cut) && std::ranges::all_of(data, [&](const Row& row) {
           return row.cells.size() == 1 || (is_cut(row) && IsNumber(fmt::format("{},{}", row.cells[0], row.cells[1])));
         });
}

}  // namespace ortlite::cli
