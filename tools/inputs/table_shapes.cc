#include "tools/inputs/table_shapes.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "core/error.h"
#include "core/tensor/elements.h"
#include "core/tensor/shape.h"
#include "tools/inputs/conform.h"
#include "tools/support/tensor_text.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

std::optional<Shape> ShapeOfRows(int64_t rows, const TablePart& part) {
  return ShapeFor(rows, part.cells.shape()[1], *part.input);
}

Feed FeedForEachRow(const TablePart& part, const Shape& shape, std::span<const Table::Row> rows) {
  const auto cut = [cells = part.cells, shape](int64_t row) {
    Tensor one(cells.dtype(), shape);
    CopyElements(cells, row * one.size(), one, 0, one.size());
    return Value(one);
  };
  Feed feed = {part.input->name, cut(0)};
  feed.rows = std::make_shared<const FeedRows>(FeedRows{std::ssize(rows), cut, RowNames(rows)});
  return feed;
}

}  // namespace

std::optional<Shape> ShapeFor(int64_t rows, int64_t columns, const ValueInfo& declared) {
  if (!declared.shape) return Shape{rows, columns};
  const std::vector<Dimension>& axes = *declared.shape;
  const int rank = static_cast<int>(axes.size());
  std::vector<Shape> shapes;
  // Side by side among axes of size 1, and as far back as possible.
  const auto add_placed = [&](const Shape& sizes) {
    for (int first = rank - static_cast<int>(sizes.size()); first >= 0; --first)
      std::ranges::copy(sizes, shapes.emplace_back(rank, 1).begin() + first);
  };
  add_placed({rows, columns});
  if (rows == 1 || columns == 1) add_placed({rows * columns});
  if (rank == 0) shapes.emplace_back();
  if (rank > 2) {
    // A column is more likely one signal than a batch of single numbers.
    std::ranges::stable_partition(shapes, [](const Shape& shape) { return shape[0] == 1; });
    // Each row is one flattened sample.
    Shape& batch = shapes.emplace_back(Shape{rows});
    for (int axis = 1; axis < rank; ++axis) batch.push_back(axes[axis].size.value_or(1));
  }
  const auto found = std::ranges::find_if(
      shapes, [&](const Shape& shape) { return Fits(shape, axes) && ElementCount(shape) == rows * columns; });
  return found != shapes.end() ? std::optional(*found) : std::nullopt;
}

std::optional<int64_t> ColumnsTakenBy(const ValueInfo& declared) {
  if (!declared.shape) return std::nullopt;
  int64_t columns = 1;
  for (size_t axis = 1; axis < declared.shape->size(); ++axis) {
    const std::optional<int64_t>& size = (*declared.shape)[axis].size;
    if (!size) return std::nullopt;
    columns = CheckedMultiply(columns, *size);
  }
  return columns;
}

std::vector<Feed> FeedsOf(const std::vector<TablePart>& parts, std::span<const Table::Row> rows) {
  const int64_t count = std::ssize(rows);
  const bool fit_at_once =
      std::ranges::all_of(parts, [&](const TablePart& part) { return ShapeOfRows(count, part).has_value(); });
  std::vector<Feed> feeds;
  for (const TablePart& part : parts) {
    const ValueInfo& input = *part.input;
    const std::optional<Shape> shape = ShapeOfRows(fit_at_once ? count : 1, part);
    // An open first axis is for the rows. If they do not fit there, the table is not what the model takes.
    const bool has_open_start = input.shape && !input.shape->empty() && !input.shape->front().size;
    if (!shape || (has_open_start && !ShapeOfRows(count, part))) {
      Invalid("it has {} of {}, but input {} is {}{}", Counted(count, "row"), Counted(part.cells.shape()[1], "column"),
              Quoted(input.name), DescribeType(input), part.advice);
    }
    feeds.push_back(fit_at_once ? Feed{input.name, part.cells.Reshaped(*shape)} : FeedForEachRow(part, *shape, rows));
  }
  return feeds;
}

std::function<std::string(int64_t)> RowNames(std::span<const Table::Row> rows) {
  std::vector<int64_t> numbers(rows.size());
  std::ranges::transform(rows, numbers.begin(), &Table::Row::number);
  return [numbers = std::move(numbers)](int64_t row) { return fmt::format("row {}", numbers[row]); };
}

}  // namespace ortlite::cli
