#include "tools/inputs/table_input.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "tools/formats/content.h"
#include "tools/formats/named_table.h"
#include "tools/formats/number_table.h"
#include "tools/formats/text_file.h"
#include "tools/inputs/cell_values.h"
#include "tools/inputs/map_input.h"
#include "tools/inputs/matrix_input.h"
#include "tools/inputs/table_shapes.h"
#include "tools/support/maps.h"
#include "tools/support/numbers.h"
#include "tools/support/paths.h"
#include "tools/support/tensor_text.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

using Columns = std::vector<size_t>;

// A model's only input may be called x, and take the columns x, y and z.
bool TakesColumnOfItsName(const ValueInfo& input, bool alone) {
  if (input.kind != ValueKind::kTensor) return false;
  if (const std::optional<int64_t> columns = ColumnsTakenBy(input); columns && columns != 1) return false;
  if (!alone || input.dtype == DType::kString) return true;
  return ColumnsTakenBy(input) && (input.shape->size() != 1 || input.shape->front().size.value_or(1) == 1);
}

// Of the inputs that take one column, by position; the others have none. Then those of --columns.
std::vector<std::string> WantedNames(const std::vector<ValueInfo>& inputs, const std::vector<std::string>& chosen) {
  const bool alone = inputs.size() == 1;
  std::vector<std::string> names;
  for (const ValueInfo& input : inputs)
    names.push_back(TakesColumnOfItsName(input, alone) && (!alone || chosen.empty()) ? input.name : "");
  names.insert(names.end(), chosen.begin(), chosen.end());
  return names;
}

std::optional<HeaderPlace> FindHeaderWith(std::string_view text, std::vector<std::string> names) {
  std::erase(names, "");
  return names.empty() ? std::nullopt : FindHeader(text, names);
}

// In the model's order, each input that has no column takes as many of those of --columns as it has room for.
void ShareOut(const Columns& chosen, const std::vector<size_t>& left, const std::vector<ValueInfo>& inputs,
              std::vector<Columns>& columns) {
  if (left.empty()) Invalid("--columns has no input to feed, since each has a column of its name");
  auto next = chosen.begin();
  for (const size_t index : left) {
    const int64_t count = index == left.back() ? chosen.end() - next : ColumnsTakenBy(inputs[index]).value_or(1);
    if (count == 0 || count > chosen.end() - next)
      Invalid("--columns leaves too few columns for input {}", Quoted(inputs[index].name));
    columns[index].assign(next, next + count);
    next += count;
  }
}

bool MayBeLeftOut(const std::vector<ValueInfo>& inputs, size_t index) {
  return inputs[index].optional && inputs.size() > 1;
}

std::vector<Columns> AssignColumns(const NamedTable& table, const std::vector<ValueInfo>& inputs,
                                   const std::vector<std::string>& names) {
  std::vector<std::optional<size_t>> found = table.Find(names);
  const Columns others = table.OtherColumns(found);
  Columns chosen;
  for (size_t index = inputs.size(); index < names.size(); ++index) {
    if (!found[index]) Invalid("--columns: {}", table.LackText(names[index], others));
    chosen.push_back(*found[index]);
  }
  std::vector<Columns> columns(inputs.size());
  std::vector<size_t> left;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (found[index]) columns[index] = {*found[index]};
    if (!found[index] && !MayBeLeftOut(inputs, index)) left.push_back(index);
  }
  const auto is_wide = [&](size_t index) {
    return kRealTypes.Has(inputs[index].dtype) && ColumnsTakenBy(inputs[index]) > 1;
  };
  if (!chosen.empty()) {
    ShareOut(chosen, left, inputs, columns);
  } else if (left.size() == 1 && is_wide(left[0])) {
    columns[left[0]] = NumberColumns(table.header(), table.rows(), others, ColumnsTakenBy(inputs[left[0]]));
  } else if (!left.empty()) {
    const auto narrow = std::ranges::find_if_not(left, is_wide);
    const std::string& name = inputs[narrow != left.end() ? *narrow : left[0]].name;
    Invalid("{} Give a column that name, choose one with --columns, or pass {}=FILE", table.LackText(name, others),
            Printable(name));
  }
  return columns;
}

bool TakesText(const ValueInfo& input, const NamedTable& table, const Columns& columns) {
  if (input.kind != ValueKind::kTensor ||
      !(input.dtype == DType::kUndefined || input.dtype == DType::kString || kRealTypes.Has(input.dtype)))
    Invalid("input {} is {}, which no column can be", Quoted(input.name), DescribeType(input));
  if (input.dtype != DType::kUndefined) return input.dtype == DType::kString;
  return std::ranges::any_of(columns, [&](size_t column) { return HoldsText(table.rows(), column); });
}

std::vector<Feed> ReadNamedColumns(const NamedTable& table, const std::vector<ValueInfo>& inputs,
                                   const std::vector<std::string>& names) {
  const std::vector<Columns> columns = AssignColumns(table, inputs, names);
  std::vector<bool> are_texts(inputs.size());
  std::vector<std::optional<size_t>> used;
  Columns numeric;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (columns[index].empty()) continue;
    are_texts[index] = TakesText(inputs[index], table, columns[index]);
    used.insert(used.end(), columns[index].begin(), columns[index].end());
    if (!are_texts[index]) numeric.insert(numeric.end(), columns[index].begin(), columns[index].end());
  }
  const CellNumbers numbers(table.rows(), numeric, table.separator(), EmptyCell::kNan);
  std::vector<TablePart> parts;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Columns& own = columns[index];
    if (own.empty()) continue;
    parts.push_back({&inputs[index],
                     are_texts[index] ? ReadTexts(table.rows(), own) : numbers.Read(own, inputs[index].dtype),
                     ColumnAdvice(table.header(), own)});
    if (own.size() > 1)
      Note(fmt::format("input {}: the columns {}", Quoted(inputs[index].name), ColumnList(table.header(), own)));
  }
  std::vector<Feed> feeds = FeedsOf(parts, table.rows());
  Columns unused = table.OtherColumns(used);
  std::erase_if(unused, [&](size_t column) { return table.name(column).empty(); });
  Note(fmt::format("a table with its header in row {} feeds {} by name{}", table.header().number,
                   Counted(std::ssize(feeds), "input"),
                   unused.empty() ? "" : ", and leaves out " + ColumnList(table.header(), unused)));
  return feeds;
}

std::vector<Feed> ReadTable(std::string text, const std::vector<ValueInfo>& inputs, const InputOptions& options) {
  const ValueInfo& first = inputs[0];
  if (inputs.size() == 1 && HoldsMaps(first.kind)) return {ReadMapRows(std::move(text), first, options)};
  const std::vector<std::string> names = WantedNames(inputs, options.columns);
  if (const std::optional<HeaderPlace> place = FindHeaderWith(text, names))
    return ReadNamedColumns(NamedTable(std::move(text), *place), inputs, names);
  if (!options.columns.empty()) Invalid("--columns: it has no header with {}", QuotedList(options.columns));
  if (first.dtype == DType::kString) {
    Invalid("input {} is {}, and takes text from below a header. Give a column that name, or choose with --columns",
            Quoted(first.name), DescribeType(first));
  }
  return {ReadMatrix(text, first)};
}

template <typename Read>
auto NamingTheTable(const InputFile& file, const Read& read) {
  try {
    return read(DecodeText(ReadFile(file)));
  } catch (const Error& error) {
    Fail(error.kind(), "cannot read the table {}: {}", Quoted(file.path()), error.what());
  }
}

}  // namespace

int64_t CountNamedColumns(const std::string& path, const std::vector<ValueInfo>& inputs,
                          const std::vector<std::string>& chosen) {
  if (!Exists(path) || IsFolder(path)) return 0;
  const InputFile file(path);
  const Content content = ContentOf(file);
  if (content == Content::kOther) RefuseForeignContent(file);
  if (content != Content::kText) return 0;
  return NamingTheTable(file, [&](const std::string& text) {
    return FindHeaderWith(text, WantedNames(inputs, chosen)).value_or(HeaderPlace()).names_found;
  });
}

std::vector<Feed> ReadTableInputs(const InputFile& file, const std::vector<ValueInfo>& inputs,
                                  const InputOptions& options) {
  return NamingTheTable(file, [&](std::string text) { return ReadTable(std::move(text), inputs, options); });
}

}  // namespace ortlite::cli
