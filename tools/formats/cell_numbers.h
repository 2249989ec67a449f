// Numbers as the cells of a table spell them: 1234.5, 1234,5, 1.234,5, 1'234.5, 1.2345E+03, nan, TRUE.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ortlite::cli {

// Whether the cell is a number in any spelling.
bool IsNumber(std::string_view cell);

// Whether it is empty, or one of the words for a missing value: NA, N/A, #N/A, null, None or ?.
bool IsMissingValue(std::string_view cell);

// Which of point and comma is a table's decimal mark. "1,234" alone does not tell, so all cells are surveyed first.
class NumberSpelling {
 public:
  explicit NumberSpelling(char separator) : separator_(separator) {}

  // Throws if the cell is no number, or contradicts an earlier one.
  void Survey(std::string_view cell, int64_t row_number, size_t column);

  // A surveyed cell as std::from_chars takes it: itself, or `buffer`. Throws if it could still be either of two
  // numbers.
  std::string_view Plain(std::string_view cell, int64_t row_number, size_t column, std::string& buffer) const;

 private:
  bool IsDecimalMark(char mark) const;
  bool IsThousandsMark(char mark) const;

  char separator_;
  char decimal_mark_ = '\0';  // Once a cell has shown it.
  std::string witness_;       // That cell and its place.
  bool groups_ = false;       // Whether a cell has shown that points or commas set off thousands.
};

}  // namespace ortlite::cli
