// A table whose columns are sought by the names in its header.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/formats/table.h"

namespace ortlite::cli {

struct HeaderPlace {
  char separator = '\0';
  int64_t row_number = 0;
  int64_t names_found = 0;
};

// The row near the top, and the separator, that give the most of `names`. Unlike the look of the cells, this cannot be
// misled by the punctuation in a column of text. Without `names`, it is the first row.
std::optional<HeaderPlace> FindHeader(std::string_view text, const std::vector<std::string>& names);

// The rows of data, which all have a cell for each name of the header. Throws if one is ragged, empty, the header
// again, or a row of totals.
std::vector<Table::Row> RowsBelow(const Table::Row& header, std::span<const Table::Row> rows);

// The header's names of these columns in quotation marks, or the first few of many.
std::string ColumnList(const Table::Row& header, std::span<const size_t> columns);

class NamedTable {
 public:
  NamedTable(std::string text, const HeaderPlace& place);

  char separator() const { return table_.separator(); }
  const Table::Row& header() const { return header_; }
  const std::vector<Table::Row>& rows() const { return rows_; }
  std::string_view name(size_t column) const { return Trimmed(header_.cells[column]); }

  // The column of each name. Converters turn "Petal width (cm)" into "Petal_width__cm_", so where no column has the
  // very name, case and punctuation do not count. Throws if two columns would do.
  std::vector<std::optional<size_t>> Find(const std::vector<std::string>& names) const;

  // Those that are not `taken`, and that every row has.
  std::vector<size_t> OtherColumns(std::span<const std::optional<size_t>> taken) const;

  // "there is no column ...", with the nearest of `columns`, or a list of them.
  std::string LackText(const std::string& wanted, std::span<const size_t> columns) const;

 private:
  Table table_;
  Table::Row header_;
  std::vector<Table::Row> rows_;
};

}  // namespace ortlite::cli
