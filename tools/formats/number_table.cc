#include "tools/formats/number_table.h"

#include <algorithm>
#include <numeric>

#include "core/error.h"
#include "tools/formats/cell_numbers.h"
#include "tools/formats/named_table.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

using Row = Table::Row;

// A missing value, a mistyped number, an amount of money or a spreadsheet's #DIV/0! must not pass for a name either.
bool IsName(std::string_view cell) {
  for (const std::string_view sign : {"(", "$", "\u20ac", "\u00a3", "\u00a5"}) {
    if (cell.size() > sign.size() && cell.starts_with(sign)) cell.remove_prefix(sign.size());
  }
  return !cell.empty() && cell.find_first_of("0123456789+-.#") != 0 && !IsMissingValue(cell);
}

bool IsHeading(const Row& row) {
  return std::ranges::none_of(row.cells, IsNumber) && std::ranges::any_of(row.cells, IsName);
}

// pandas calls columns without names 0, 1, 2 and so on.
bool CountsColumns(std::span<const std::string_view> cells) {
  int64_t next = 0;
  return std::ranges::all_of(cells, [&](std::string_view cell) { return cell == std::to_string(next++); });
}

// Rows of one cell above a wider header. Above bare numbers, only those that a spreadsheet has padded to their width.
std::span<const Row> SkipTitles(std::span<const Row> rows) {
  const auto wider = std::ranges::find_if(rows, [](const Row& row) { return row.filled() > 1; });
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
  const bool numbered = rows.size() > 1 && rows[0].cells[0].empty() && CountsColumns(rows[0].cells.subspan(1)) &&
                        !rows[1].cells[0].empty();
  if (!numbered && !IsHeading(rows.front())) return rows;
  header = &rows.front();
  return rows.subspan(1);
}

// pandas and R write the rows' labels under an empty name, which pandas reads back as "Unnamed: 0".
bool IsUnnamed(std::string_view name) { return name.empty() || name.starts_with("Unnamed: "); }

bool CountsRows(std::span<const Row> rows, size_t column) {
  int64_t next = rows[0].cells[column] == "0" ? 0 : 1;
  return std::ranges::all_of(rows, [&](const Row& row) { return row.cells[column] == std::to_string(next++); });
}

// pandas writes every float with a decimal mark, so such a row stands out among them.
bool MayStartWithColumnNumbers(const NumberTable& numbers) {
  if (numbers.columns.size() < 2 || numbers.rows.size() < 3) return false;
  const auto data_of = [&](const Row& row) { return row.cells.subspan(numbers.columns[0], numbers.columns.size()); };
  const auto has_mark = [](std::string_view cell) { return cell.find_first_of(".,") != std::string_view::npos; };
  return CountsColumns(data_of(numbers.rows[0])) &&
         std::all_of(numbers.rows.begin() + 1, numbers.rows.end(),
                     [&](const Row& row) { return std::ranges::all_of(data_of(row), has_mark); });
}

NumberTable BareNumbers(std::span<const Row> rows) {
  NumberTable numbers;
  const Row& first = rows.front();
  const size_t width = std::max<size_t>(first.width(), 1);
  for (const Row& row : rows) {
    // In one column, a blank line is an empty cell.
    if (width > 1 && row.cells.size() == 1 && row.empty()) continue;
    if (row.width() > width && row.width() <= first.cells.size())
      Invalid("{} is empty, but {} is not", PlaceText(first.number, width), PlaceText(row.number, row.width() - 1));
    if (row.cells.size() < width || row.width() > width) {
      const size_t had = std::max(row.width(), std::min(row.cells.size(), width));
      Invalid("{}: the row has {}, but row {} has {}", PlaceText(row.number, std::min(had, width)),
              Counted(static_cast<int64_t>(had), "cell"), first.number, width);
    }
    numbers.rows.push_back(row);
  }
  size_t column = 0;
  const auto lacks_cell = [&](const Row& row) { return row.cells[column].empty(); };
  while (column + 1 < width && std::ranges::all_of(numbers.rows, lacks_cell)) ++column;
  numbers.columns.resize(width - column);
  std::iota(numbers.columns.begin(), numbers.columns.end(), column);
  if (MayStartWithColumnNumbers(numbers)) {
    Invalid("{}: the row may be data, or a header that numbers the columns. Remove it, or write its 0 as 0.0",
            PlaceText(first.number, column));
  }
  return numbers;
}

}  // namespace

NumberTable FindNumbers(const Table& table, std::optional<int64_t> wanted) {
  NumberTable numbers;
  const std::span<const Row> rows = SkipHeader(SkipTitles(table.rows()), numbers.header);
  if (rows.empty()) Invalid("it holds no numbers");
  if (numbers.header == nullptr) return BareNumbers(rows);
  numbers.rows = RowsBelow(*numbers.header, rows);
  std::vector<size_t> all(std::min(numbers.header->cells.size(), numbers.rows[0].cells.size()));
  std::iota(all.begin(), all.end(), 0);
  numbers.columns = NumberColumns(*numbers.header, numbers.rows, all, wanted);
  return numbers;
}

bool HoldsText(std::span<const Row> rows, size_t column) {
  return std::ranges::none_of(rows, [&](const Row& row) { return IsNumber(Trimmed(row.cells[column])); }) &&
         std::ranges::any_of(rows, [&](const Row& row) { return IsName(Trimmed(row.cells[column])); });
}

std::vector<size_t> NumberColumns(const Row& header, std::span<const Row> rows, std::span<const size_t> candidates,
                                  std::optional<int64_t> wanted) {
  const size_t first_named = std::ranges::find_if_not(header.cells, IsUnnamed) - header.cells.begin();
  std::vector<size_t> numbers;
  std::vector<size_t> texts;
  std::optional<size_t> doubtful;
  for (const size_t column : candidates) {
    const auto lacks_cell = [&](const Row& row) { return row.cells[column].empty(); };
    if (IsUnnamed(header.cells[column]) && std::ranges::all_of(rows, lacks_cell)) continue;
    if (HoldsText(rows, column)) {
      texts.push_back(column);
    } else if (column >= first_named) {
      numbers.push_back(column);
    } else {
      if (!CountsRows(rows, column)) doubtful = column;
      Note(fmt::format("column {} has no name, and is left out as the rows' labels", column + 1));
    }
  }
  if (doubtful && wanted != std::ssize(numbers)) {
    Invalid("{}: the column has no name, so it may hold the rows' labels. Name it, or remove it",
            PlaceText(header.number, *doubtful));
  }
  if (numbers.empty()) Invalid("it holds no numbers");
  if (texts.empty()) return numbers;
  // Without them, the lone column could pass for one sample, with a row for each feature.
  if (numbers.size() == 1 && wanted == 1 + std::ssize(texts)) {
    Invalid("{}: {} holds text, but the input takes {} columns of numbers", PlaceText(header.number, texts[0]),
            Quoted(header.cells[texts[0]]), 1 + texts.size());
  }
  // Were a feature's text left out, a column of identifiers could take its place unnoticed.
  for (const size_t column : numbers) {
    if (rows.size() < 3 || !CountsRows(rows, column)) continue;
    Invalid("{}: {} counts the rows, so it may be no data. Choose the columns with --columns",
            PlaceText(header.number, column), Quoted(header.cells[column]));
  }
  Note("left out as text: " + ColumnList(header, texts));
  return numbers;
}

std::string ColumnAdvice(const Row& header, std::span<const size_t> columns) {
  return fmt::format(". They are {}; --columns chooses others", ColumnList(header, columns));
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
