#include "tools/formats/table.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/system/allocator.h"

namespace ortlite::cli {
namespace {

constexpr std::string_view kLineEnds = "\r\n";
constexpr size_t kNowhere = std::string_view::npos;
constexpr int kHeadRows = 64;

// Commas and spaces occur inside numbers too, so they come last.
constexpr std::string_view kSeparators = ";|\t, ";

// Python's csv module ends its lines with "\r\r\n" on Windows, unless it is told not to.
size_t LineEndLength(std::string_view rest) {
  if (rest.starts_with("\r\r\n")) return 3;
  return rest.starts_with("\r\n") ? 2 : std::min<size_t>(rest.size(), 1);
}

std::string_view TakeLine(std::string_view& rest) {
  const std::string_view line = rest.substr(0, rest.find_first_of(kLineEnds));
  rest.remove_prefix(line.size());
  rest.remove_prefix(LineEndLength(rest));
  return line;
}

int64_t CountOutsideQuotes(std::string_view text, char wanted) {
  bool quoted = false;
  int64_t count = 0;
  for (const char letter : text) {
    if (letter == '"') quoted = !quoted;
    if (letter == wanted && !quoted) ++count;
  }
  return count;
}

bool HasOutsideQuotes(std::string_view text, char wanted) { return CountOutsideQuotes(text, wanted) > 0; }

// Whether it stands in a text cell of the last row: the first line lacks it, and all lines have as many commas, or
// tabs.
bool IsPunctuation(char letter, std::string_view text, std::string_view last) {
  return std::ranges::any_of(std::string_view(",\t"), [&](char other) {
    const int64_t count = CountOutsideQuotes(last, other);
    std::string_view rest = text;
    for (int row = 0; row < kHeadRows && !rest.empty(); ++row) {
      const std::string_view line = TakeLine(rest);
      if (CountOutsideQuotes(line, other) != count || (row == 0 && HasOutsideQuotes(line, letter))) return false;
    }
    return count > 0;
  });
}

// The last row decides, since titles and headers hold punctuation of their own.
char FindSeparator(std::string_view text) {
  text = Trimmed(text, " \t\r\n");
  size_t start = text.size();
  for (bool quoted = false; start > 0 && (quoted || kLineEnds.find(text[start - 1]) == kNowhere); --start) {
    if (text[start - 1] == '"') quoted = !quoted;
  }
  const std::string_view last = Trimmed(text.substr(start));
  for (const char separator : kSeparators) {
    const bool pads_commas = separator == '\t' && last.find(",\t") != kNowhere;
    if (!pads_commas && HasOutsideQuotes(last, separator) && !IsPunctuation(separator, text, last)) return separator;
  }
  // There is one column, or the last row is short.
  while (!text.empty()) {
    const std::string_view line = Trimmed(TakeLine(text));
    for (const char separator : {';', '\t'}) {
      if (HasOutsideQuotes(line, separator)) return separator;
    }
  }
  return ',';
}

// Cuts cells off the text, and undoubles their quotation marks in place.
class CellReader {
 public:
  CellReader(std::span<char> text, char separator, bool keeps_quoted_blanks)
      : at_(text.data()),
        end_(text.data() + text.size()),
        separator_(separator),
        keeps_quoted_blanks_(keeps_quoted_blanks) {}

  bool done() const { return at_ == end_; }

  // Adds its cells to `cells`, which must have room for them.
  Table::Row ReadRow(int64_t number, std::vector<std::string_view>& cells) {
    const size_t first = cells.size();
    const bool starts_quoted = *at_ == '"';
    for (size_t column = 0;; ++column) {
      SkipBlanks();
      cells.push_back(!done() && *at_ == '"' ? QuotedCell(number, column) : PlainCell());
      const bool after_spaces = SkipBlanks() && separator_ == ' ';
      if (AtLineEnd()) break;
      if (after_spaces) continue;
      if (*at_++ != separator_) Invalid("{}: text follows the closing quotation mark", PlaceText(number, column));
    }
    at_ += LineEndLength({at_, end_});
    return {number, std::span(cells).subspan(first), starts_quoted && cells.size() == first + 1};
  }

 private:
  bool AtLineEnd() const { return done() || *at_ == '\r' || *at_ == '\n'; }

  // Any number of spaces is one separator.
  bool SkipBlanks() {
    const char* start = at_;
    while (!done() && (*at_ == ' ' || (*at_ == '\t' && separator_ != '\t'))) ++at_;
    return at_ != start;
  }

  std::string_view PlainCell() {
    const char* start = at_;
    while (!AtLineEnd() && *at_ != separator_) ++at_;
    return Trimmed({start, at_});
  }

  std::string_view QuotedCell(int64_t number, size_t column) {
    char* const start = ++at_;
    char* to = start;
    for (;; *to++ = *at_++) {
      if (done()) Invalid("{}: the quotation mark is never closed", PlaceText(number, column));
      if (*at_ == '"' && (++at_ == end_ || *at_ != '"')) return Trimmed({start, to}, keeps_quoted_blanks_ ? "" : " \t");
    }
  }

  char* at_;
  char* end_;
  char separator_;
  bool keeps_quoted_blanks_;
};

}  // namespace

size_t Table::Row::filled() const { return cells.size() - std::ranges::count(cells, std::string_view()); }

size_t Table::Row::width() const {
  size_t width = cells.size();
  while (width > 0 && cells[width - 1].empty()) --width;
  return width;
}

Table::Table(std::string text, const TableOptions& options) : text_(std::move(text)), separator_(options.separator) {
  std::string_view body = text_;
  std::string_view rest = body;
  if (const std::string_view line = Trimmed(TakeLine(rest), "\""); line.size() == 5 && line.starts_with("sep=")) {
    separator_ = line.back();
    states_separator_ = true;
    body = rest;
  }
  int64_t number = 1;
  for (; body.starts_with("# "); ++number) TakeLine(body);
  if (separator_ == '\0') separator_ = FindSeparator(body);

  // The rows refer to the cells, which therefore must never move.
  const auto separates = [&](char letter) { return letter == separator_ || (letter == '\t' && separator_ == ' '); };
  const int64_t most_rows = 1 + std::ranges::count(body, '\n') + std::ranges::count(body, '\r');
  const int64_t most_cells = most_rows + std::ranges::count_if(body, separates);
  RequireRoom(most_rows * sizeof(Row) + most_cells * sizeof(std::string_view), 1);
  cells_.reserve(most_cells);
  CellReader reader(std::span<char>(text_).last(body.size()), separator_, options.keeps_quoted_blanks);
  try {
    for (; !reader.done() && !(options.head_only && rows_.size() == kHeadRows); ++number) {
      const Row row = reader.ReadRow(number, cells_);
      if (!rows_.empty() || !row.empty()) rows_.push_back(row);
    }
  } catch (const Error&) {
    if (!options.head_only) throw;
  }
  while (!rows_.empty() && rows_.back().empty()) rows_.pop_back();
}

std::string_view Trimmed(std::string_view text, std::string_view letters) {
  // This runs for each cell, where find_first_not_of would cost a call for each letter.
  const auto is_cut = [&](char letter) { return std::ranges::count(letters, letter) > 0; };
  while (!text.empty() && is_cut(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_cut(text.back())) text.remove_suffix(1);
  return text;
}

std::string PlaceText(int64_t row_number, size_t column) {
  return fmt::format("row {}, column {}", row_number, column + 1);
}

}  // namespace ortlite::cli
