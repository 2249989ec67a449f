// CSV and its kin, as spreadsheets and scripts save them, cut into cells. What the cells mean is left to others.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ortlite::cli {

// The separator is that of a first line such as "sep=;", or else is found among semicolon, bar, tab, comma and space.
// Cells lose their quotes and the blanks around them. Empty rows at both ends are left out, and so are lines that start
// with "# " above the table. Rows may differ in length.
class Table {
 public:
  struct Row {
    int64_t number = 0;  // From 1, as a spreadsheet shows it.
    std::span<const std::string_view> cells;

    bool empty() const;
  };

  // `separator` is for a caller who knows better than the text's look. Throws at a misplaced quotation mark.
  explicit Table(std::string text, char separator = '\0');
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

// "row 3, column 2", for the column with the index 1.
std::string PlaceText(int64_t row_number, size_t column);

}  // namespace ortlite::cli
