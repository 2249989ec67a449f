#include "tools/inputs/matrix_input.h"

#include "core/error.h"
#include "core/tensor/shape.h"
#include "tools/formats/named_table.h"
#include "tools/formats/number_table.h"
#include "tools/inputs/cell_values.h"
#include "tools/inputs/table_shapes.h"
#include "tools/support/numbers.h"
#include "tools/support/tensor_text.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

Feed Arrange(const Table& table, const ValueInfo& declared) {
  const auto [rows, columns, header] = FindNumbers(table, ColumnsTakenBy(declared));
  // Without a header, nothing tells a missing value from a table that is askew.
  const CellNumbers numbers(rows, columns, table.separator(),
                            header != nullptr ? EmptyCell::kNan : EmptyCell::kRefused);
  const std::string advice = header != nullptr ? ColumnAdvice(*header, columns) : "";
  Feed feed = FeedsOf({{&declared, numbers.Read(columns, declared.dtype), advice}}, rows)[0];
  Note(fmt::format("input {}: a table of {}{}, as {}", Quoted(declared.name), Counted(std::ssize(columns), "column"),
                   header != nullptr ? fmt::format(" in the order {}, below the header in row {}",
                                                   ColumnList(*header, columns), header->number)
                                     : "",
                   ToString(TypeOf(feed.value.tensor()))));
  return feed;
}

// As in 1,05. No spreadsheet writes an integer so.
void RefuseLeadingZeros(const Table& table) {
  for (const Table::Row& row : table.rows()) {
    if (row.cells.size() == 2 && row.cells[1].size() > 1 && row.cells[1].starts_with('0'))
      Invalid("{}: {} may be the end of a number", PlaceText(row.number, 1), Quoted(row.cells[1]));
  }
}

}  // namespace

Feed ReadMatrix(const std::string& text, const ValueInfo& declared) {
  if (declared.dtype != DType::kUndefined && !kRealTypes.Has(declared.dtype))
    Invalid("input {} is {}, and a table gives numbers", Quoted(declared.name), DescribeType(declared));
  const Table table(text);
  const bool may_be_one_column = !kWholeTypes.Has(declared.dtype) && MayBeOneColumn(table);
  try {
    if (may_be_one_column && ShapeFor(std::ssize(table.rows()), 1, declared)) RefuseLeadingZeros(table);
    return Arrange(table, declared);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kInvalid || !may_be_one_column) throw;
    // A header of one cell and an input that takes no second column leave no doubt.
    const Table::Row& first = table.rows().front();
    if (first.cells.size() == 1 && !IsNumber(first.cells[0]) && !ShapeFor(std::ssize(table.rows()) - 1, 2, declared))
      return Arrange(Table(text, {.separator = ';'}), declared);
    Invalid("{}. If it is one column with decimal commas, put the line sep=; at its top", error.what());
  }
}

}  // namespace ortlite::cli
