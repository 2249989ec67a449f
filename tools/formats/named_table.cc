#include "tools/formats/named_table.h"

#include <algorithm>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/error.h"
#include "core/unicode.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

using Row = Table::Row;

constexpr size_t kHeadBytes = 1 << 20;
constexpr size_t kNamesShown = 12;

// In lower case, with one "_" for the punctuation between words. A name without a letter, such as -1, stays as it is.
std::string LooseName(std::string_view name) {
  std::string loose;
  bool has_letter = false;
  for (const char symbol : Lowercase(std::string(name))) {
    const bool is_letter = (symbol >= 'a' && symbol <= 'z') || (symbol & 0x80) != 0;
    has_letter = has_letter || is_letter;
    if (is_letter || (symbol >= '0' && symbol <= '9')) {
      loose += symbol;
    } else if (!loose.empty() && loose.back() != '_') {
      loose += '_';
    }
  }
  if (loose.ends_with('_')) loose.pop_back();
  return has_letter ? loose : std::string(Trimmed(name));
}

// A spreadsheet's last row of sums would get a prediction like any other.
void RefuseTotals(std::span<const Row> rows) {
  const Row& last = rows.back();
  if (rows.size() < 3 || last.filled() < 2) return;
  const size_t column = std::ranges::find_if_not(last.cells, &std::string_view::empty) - last.cells.begin();
  const std::string label = LooseName(last.cells[column]);
  if (label != "total" && label != "totals" && label != "grand_total" && label != "sum") return;
  if (std::ranges::count(rows, last.cells[column], [&](const Row& row) { return row.cells[column]; }) > 1) return;
  Invalid("{}: the last row starts with {}, so it may hold sums. Remove it, or move it up if it is data",
          PlaceText(last.number, column), Quoted(last.cells[column]));
}

[[noreturn]] void RefuseRagged(const Row& row, const Row& other) {
  Invalid("{}: the row has {}, but row {} has {}",
          PlaceText(row.number, std::min(row.cells.size(), other.cells.size())), Counted(std::ssize(row.cells), "cell"),
          other.number, other.cells.size());
}

}  // namespace

std::optional<HeaderPlace> FindHeader(std::string_view text, const std::vector<std::string>& names) {
  if (names.empty()) {
    const Table table(std::string(text), {.head_only = true});
    if (table.rows().empty()) return std::nullopt;
    return HeaderPlace{table.separator(), table.rows()[0].number};
  }
  std::unordered_set<std::string> wanted;
  for (const std::string& name : names) wanted.insert(LooseName(name));
  HeaderPlace best;
  size_t best_width = 0;
  for (const char separator : {',', ';', '\t', '|', ' '}) {
    const Table head(std::string(text.substr(0, kHeadBytes)), {.separator = separator, .head_only = true});
    size_t widest_title = 0;
    for (const Row& row : head.rows()) {
      // What stands above a header is narrower. Otherwise it would be data.
      if (row.filled() <= widest_title) continue;
      widest_title = row.filled();
      const int64_t found =
          std::ranges::count_if(row.cells, [&](std::string_view cell) { return wanted.contains(LooseName(cell)); });
      // One word of a longer name is no sign that spaces separate.
      const bool is_better = separator == ' '
                                 ? found > std::max<int64_t>(1, best.names_found)
                                 : std::pair(found, row.cells.size()) > std::pair(best.names_found, best_width);
      if (found == 0 || !is_better) continue;
      best = {row.cells.size() == 1 ? Table::kNoSeparator : separator, row.number, found};
      best_width = row.cells.size();
    }
  }
  return best.names_found > 0 ? std::optional(best) : std::nullopt;
}

std::vector<Row> RowsBelow(const Row& header, std::span<const Row> rows) {
  std::vector<Row> below;
  below.reserve(rows.size());
  for (const Row& row : rows) {
    if (row.number <= header.number) continue;
    if (row.empty()) {
      // In one column, a blank line may stand for a missing value, as a row of separators may in several.
      if (row.cells.size() == 1 && header.width() > 1) continue;
      Invalid("{} is empty, like all of its row. Remove the row, or if its values are missing, write {}",
              PlaceText(row.number, 0), header.width() > 1 ? "nan into a cell" : "\"\" or nan");
    }
    if (row.cells.size() < header.width() || row.width() > header.cells.size()) RefuseRagged(row, header);
    // Empty cells at the end are padding only if all rows have them. Else a stray separator has moved the others.
    if (!below.empty() && row.cells.size() != below[0].cells.size()) {
      row.cells.size() == header.cells.size() ? RefuseRagged(below[0], header) : RefuseRagged(row, below[0]);
    }
    if (header.width() > 1 && std::ranges::equal(row.cells, header.cells))
      Invalid("{}: the row repeats the header. Remove it", PlaceText(row.number, 0));
    below.push_back(row);
  }
  if (below.empty()) Invalid("it has no rows below the header in row {}", header.number);
  RefuseTotals(below);
  return below;
}

std::string ColumnList(const Row& header, std::span<const size_t> columns) {
  std::vector<std::string> names;
  for (const size_t column : columns.first(std::min(columns.size(), kNamesShown)))
    names.emplace_back(header.cells[column]);
  return QuotedList(names) +
         (columns.size() > kNamesShown ? fmt::format(" and {} more", columns.size() - kNamesShown) : "");
}

NamedTable::NamedTable(std::string text, const HeaderPlace& place)
    : table_(std::move(text), {.separator = place.separator, .keeps_quoted_blanks = true}) {
  const auto header = std::ranges::find(table_.rows(), place.row_number, &Row::number);
  if (header == table_.rows().end()) Invalid("it has no header");
  header_ = *header;
  rows_ = RowsBelow(header_, table_.rows());
}

std::vector<std::optional<size_t>> NamedTable::Find(const std::vector<std::string>& names) const {
  std::vector<std::optional<size_t>> found(names.size());
  for (const bool loosely : {false, true}) {
    const auto key_of = [&](std::string_view text) { return loosely ? LooseName(text) : std::string(text); };
    std::unordered_multimap<std::string, size_t> columns;
    for (const size_t column : OtherColumns(found)) {
      if (!name(column).empty()) columns.emplace(key_of(name(column)), column);
    }
    std::unordered_map<size_t, size_t> takers;
    for (size_t index = 0; index < names.size(); ++index) {
      const auto [first, end] = columns.equal_range(key_of(names[index]));
      if (found[index] || first == end) continue;
      if (std::next(first) != end) {
        const auto [left, right] = std::minmax(first->second, std::next(first)->second);
        Invalid("{} and column {} may both be {}. Rename one", PlaceText(header_.number, left), right + 1,
                Quoted(names[index]));
      }
      if (const std::string& other = names[takers.emplace(first->second, index).first->second]; other != names[index]) {
        Invalid("{} may be {} or {}. Give it the very name", PlaceText(header_.number, first->second), Quoted(other),
                Quoted(names[index]));
      }
      found[index] = first->second;
      if (loosely)
        Note(fmt::format("the column {} is taken for {}", Quoted(name(first->second)), Quoted(names[index])));
    }
  }
  return found;
}

std::vector<size_t> NamedTable::OtherColumns(std::span<const std::optional<size_t>> taken) const {
  std::vector<bool> is_taken(std::min(header_.cells.size(), rows_[0].cells.size()));
  for (const std::optional<size_t>& column : taken) {
    if (column) is_taken[*column] = true;
  }
  std::vector<size_t> others;
  for (size_t column = 0; column < is_taken.size(); ++column) {
    if (!is_taken[column]) others.push_back(column);
  }
  return others;
}

std::string NamedTable::LackText(const std::string& wanted, std::span<const size_t> columns) const {
  std::vector<std::string> names;
  for (const size_t column : columns) names.emplace_back(name(column));
  std::string advice = Suggestion(wanted, names);
  if (advice.empty() && !names.empty()) advice = fmt::format(" Unused are {}.", ColumnList(header_, columns));
  if (!std::ranges::all_of(names, IsUtf8)) advice = " The header is not UTF-8: save the table as CSV UTF-8.";
  return fmt::format("the header in row {} has no column {}.{}", header_.number, Quoted(wanted), advice);
}

}  // namespace ortlite::cli
