#include "tools/formats/cell_numbers.h"

#include <algorithm>
#include <array>
#include <optional>

#include "core/error.h"
#include "tools/formats/table.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

constexpr std::string_view kMinusSign = "\u2212";
constexpr std::string_view kDigits = "0123456789";
constexpr std::array<std::string_view, 8> kThousandsMarks = {",",      ".",      " ",      "'",
                                                             "\u00a0", "\u202f", "\u2009", "\u2019"};
constexpr std::array kMissingValues = {"na", "n/a", "#n/a", "<na>", "null", "none", "?"};
constexpr size_t kGroupDigits = 3;
constexpr size_t kCellBytesShown = 40;

// The parts of [-] whole [decimal_mark fraction] [exponent]. A number such as 1,234 is taken to have a fraction.
struct Parts {
  bool negative = false;
  std::string whole;           // Without its thousands marks; or "nan" or "inf".
  char thousands_mark = '\0';  // If it is a point or a comma.
  char decimal_mark = '\0';
  std::string_view fraction;
  std::string_view exponent;
  bool ambiguous = false;  // The decimal mark could as well set off thousands.
};

bool Accept(std::string_view& rest, std::string_view prefix) {
  if (!rest.starts_with(prefix)) return false;
  rest.remove_prefix(prefix.size());
  return true;
}

std::string_view TakeDigits(std::string_view& rest) {
  const std::string_view digits = rest.substr(0, rest.find_first_not_of(kDigits));
  rest.remove_prefix(digits.size());
  return digits;
}

// Takes the groups of three digits that follow the first digits of a number.
void TakeGroups(std::string_view& rest, Parts& parts) {
  for (const std::string_view mark : kThousandsMarks) {
    std::string groups;
    std::string_view after = rest;
    for (std::string_view ahead = after; Accept(ahead, mark); after = ahead) {
      const std::string_view digits = TakeDigits(ahead);
      if (digits.size() != kGroupDigits) break;
      groups += digits;
    }
    if (groups.empty()) continue;
    if (mark == "," || mark == ".") {
      if (groups.size() == kGroupDigits && after.find_first_of(".,") != 0) {
        parts.ambiguous = after.empty();
        return;
      }
      parts.thousands_mark = mark[0];
    }
    parts.whole += groups;
    rest = after;
    return;
  }
}

std::optional<Parts> Parse(std::string_view rest) {
  Parts parts;
  parts.negative = Accept(rest, "-") || Accept(rest, kMinusSign);
  const bool has_sign = parts.negative || Accept(rest, "+");
  if (rest.find_first_of("nNiItTfF") == 0) {
    parts.whole = Lowercase(std::string(rest));
    if (parts.whole == "nan" || parts.whole == "inf" || parts.whole == "infinity") return parts;
    if (has_sign || (parts.whole != "true" && parts.whole != "false")) return std::nullopt;
    return Parts{.whole = parts.whole == "true" ? "1" : "0"};
  }
  parts.whole = TakeDigits(rest);
  if (!parts.whole.empty() && parts.whole.size() <= kGroupDigits && parts.whole[0] != '0') TakeGroups(rest, parts);
  if (rest.find_first_of(".,") == 0 && rest[0] != parts.thousands_mark) {
    parts.decimal_mark = rest[0];
    rest.remove_prefix(1);
    parts.fraction = TakeDigits(rest);
  }
  if (parts.whole.empty() && parts.fraction.empty()) return std::nullopt;
  parts.exponent = rest;
  if (Accept(rest, "e") || Accept(rest, "E")) {
    if (!Accept(rest, "-")) Accept(rest, "+");
    if (TakeDigits(rest).empty()) return std::nullopt;
  }
  return rest.empty() ? std::optional(parts) : std::nullopt;
}

// The mark of [-] digits [mark digits], or '\0' if it has none. Most cells are that simple, and need no Parse.
std::optional<char> SimpleMark(std::string_view cell) {
  Accept(cell, "-");
  char mark = '\0';
  for (size_t at = 0; at < cell.size(); ++at) {
    if (cell[at] >= '0' && cell[at] <= '9') continue;
    if ((cell[at] != '.' && cell[at] != ',') || mark != '\0' || at == 0 || at + 1 == cell.size()) return std::nullopt;
    mark = cell[at];
  }
  return cell.empty() ? std::nullopt : std::optional(mark);
}

char OtherMark(char mark) { return mark == '.' ? ',' : '.'; }

}  // namespace

bool IsNumber(std::string_view cell) { return SimpleMark(cell) || Parse(cell); }

bool IsMissingValue(std::string_view cell) {
  if (cell.empty()) return true;
  return cell.size() <= 4 && (cell[0] > '9' || cell[0] == '#') &&
         std::ranges::count(kMissingValues, Lowercase(std::string(cell))) > 0;
}

void NumberSpelling::Survey(std::string_view cell, int64_t row_number, size_t column) {
  if (const std::optional<char> mark = SimpleMark(cell); mark == '\0' || mark == decimal_mark_) return;
  if (cell.empty()) Invalid("{} is empty. Where a value is missing, write nan", PlaceText(row_number, column));
  const std::optional<Parts> parts = Parse(cell);
  if (!parts) {
    Invalid("{}: {}{} is not a number", PlaceText(row_number, column),
            Quoted(Truncated(std::string(cell), kCellBytesShown)), cell.size() > kCellBytesShown ? "..." : "");
  }
  groups_ = groups_ || parts->thousands_mark != '\0';
  const char mark = parts->thousands_mark != '\0' ? OtherMark(parts->thousands_mark) : parts->decimal_mark;
  if (parts->ambiguous || mark == '\0' || mark == decimal_mark_) return;
  const std::string witness = fmt::format("{} in {}", Quoted(cell), PlaceText(row_number, column));
  if (decimal_mark_ != '\0')
    Invalid("{} and {} differ in their decimal marks. Use points or commas throughout", witness_, witness);
  decimal_mark_ = mark;
  witness_ = witness;
}

std::string_view NumberSpelling::Plain(std::string_view cell, int64_t row_number, size_t column,
                                       std::string& buffer) const {
  if (const std::optional<char> mark = SimpleMark(cell); mark && (mark == '\0' || IsDecimalMark(*mark))) {
    if (mark != ',') return cell;
    buffer = cell;
    std::ranges::replace(buffer, ',', '.');
    return buffer;
  }
  const Parts parts = *Parse(cell);
  const bool thousands = parts.ambiguous && !IsDecimalMark(parts.decimal_mark);
  if (thousands && !IsThousandsMark(parts.decimal_mark)) {
    Invalid("{0}: {1} may be {2}{3} or {2} and a fraction. Save the table without thousands separators, and with {4}",
            PlaceText(row_number, column), Quoted(cell), parts.whole, parts.fraction,
            separator_ == ';' ? "decimal commas, or with commas between its cells" : "decimal points");
  }
  buffer = parts.negative ? "-" + parts.whole : parts.whole;
  if (!thousands && !parts.fraction.empty()) buffer += '.';
  return buffer.append(parts.fraction).append(parts.exponent);
}

// Spreadsheets put semicolons between cells where the comma is the decimal mark.
bool NumberSpelling::IsDecimalMark(char mark) const {
  return mark == (decimal_mark_ != '\0' ? decimal_mark_ : separator_ == ';' ? ',' : '.');
}

// Without a sign of that, the table may just as well mix two decimal marks. Quoting a comma takes intent.
bool NumberSpelling::IsThousandsMark(char mark) const {
  return decimal_mark_ == OtherMark(mark) && (groups_ || mark == separator_);
}

}  // namespace ortlite::cli
