// CSV and its kin, as spreadsheets and scripts save them, cut into cells. What the cells mean is left to others.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ortlite::cli {

struct TableOptions {
  char separator = '\0';  // For a caller who knows better than the text's look.
  bool keeps_quoted_blanks = false;
  bool head_only = false;  // The first few dozen rows, or those before a misplaced quotation mark.
};

// The separator is that of a first line such as "sep=;", or else is found among semicolon, bar, tab, comma and space.
// Cells lose their quotes and the blanks around them. Empty rows at both ends are left out, and so are lines that start
// with "# " above the table. Rows may differ in length.
class Table {
 public:
  struct Row {
    int64_t number = 0;  // From 1, as a spreadsheet shows it.
    std::span<const std::string_view> cells;
    bool is_one_quoted_cell = false;  // As "", that is how a single column's missing value differs from a blank line.

    size_t filled() const;  // Its cells that are not empty.
    size_t width() const;   // Up to the last of those.
    bool empty() const { return width() == 0 && !is_one_quoted_cell; }
  };

  static constexpr char kNoSeparator = '\n';  // Each line is one cell.

  // Throws at a misplaced quotation mark.
  explicit Table(std::string text, const TableOptions& options = {});
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;

  char separator() const { return separator_; }
  bool states_separator() const { return states_separator_; }
  const std::vector<Row>& rows() const { return rows_; }

 private:
  std::string text_;  // The cells lie in it.
  char separator_;
  bool states_separator_ = false;
  std::vector<std::string_view> cells_;
  std::vector<Row> rows_;
};

std::string_view Trimmed(std::string_view text, std::string_view letters = " \t");

// "row 3, column 2", for the column with the index 1.
std::string PlaceText(int64_t row_number, size_t column);

}  // namespace ortlite::cli
