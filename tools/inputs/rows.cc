#include "tools/inputs/rows.h"

#include <algorithm>
#include <optional>

#include "core/error.h"
#include "core/tensor/elements.h"
#include "core/tensor/shape.h"
#include "tools/support/maps.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

constexpr int64_t kRowsPerAdvance = 1000;

// One output of all runs.
class Stack {
 public:
  Stack(const NamedValue& first, int64_t rows) : first_(first) {
    const ValueKind kind = first.value.kind();
    if (kind != ValueKind::kTensor && !HoldsMaps(kind)) {
      Invalid("output {} is {}, so the rows' results cannot be joined. Choose other outputs with --output",
              Quoted(first.name), KindText(first.value));
    }
    part_ = TypeOf(ElementTensors(first.value)[0]);
    Shape shape = part_.shape;
    if (kind == ValueKind::kMap || shape.empty() || (shape[0] != 1 && kind == ValueKind::kTensor))
      shape.insert(shape.begin(), 1);
    shape[0] = CheckedMultiply(shape[0], rows);
    whole_ = Tensor(part_.dtype, shape);
  }

  void Put(int64_t row, const Value& value) {
    std::optional<Tensor> part;
    if (value.kind() == first_.value.kind())
      part = HoldsMaps(value.kind()) ? ValuesInOrder(value, first_.value.map_keys()) : value.tensor();
    if (!part || TypeOf(*part) != part_)
      Invalid("output {} has another shape or other keys than at first, so it cannot be joined", Quoted(first_.name));
    CopyElements(*part, 0, whole_, row * part->size(), part->size());
  }

  NamedValue result() const {
    return {first_.name, HoldsMaps(first_.value.kind()) ? Value::MapSequence(first_.value.map_keys(), whole_) : whole_};
  }

 private:
  NamedValue first_;
  TensorType part_;
  Tensor whole_;
};

}  // namespace

std::vector<NamedValue> RunEachRow(const std::vector<Feed>& feeds,
                                   FunctionRef<std::vector<NamedValue>(const std::vector<Feed>&)> run) {
  const auto leader = std::ranges::find_if(feeds, [](const Feed& feed) { return feed.rows != nullptr; });
  if (leader == feeds.end()) return run(feeds);
  const FeedRows& rows = *leader->rows;
  for (const Feed& feed : feeds) {
    if (feed.rows == nullptr || feed.rows->count == rows.count) continue;
    Invalid("input {} has {} rows, but input {} has {}", Quoted(leader->name), rows.count, Quoted(feed.name),
            feed.rows->count);
  }
  Note(fmt::format("input {} takes one row at a time, so the model runs for each", Quoted(leader->name)));
  std::vector<Feed> current = feeds;
  std::vector<Stack> stacks;
  Progress progress(rows.count / kRowsPerAdvance, "thousand rows");
  for (int64_t row = 0; row < rows.count; ++row) {
    try {
      for (Feed& feed : current) {
        if (feed.rows != nullptr) feed.value = feed.rows->value(row);
      }
      const std::vector<NamedValue> results = run(current);
      for (size_t index = 0; index < results.size(); ++index) {
        if (row == 0) stacks.emplace_back(results[index], rows.count);
        stacks[index].Put(row, results[index].value);
      }
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kCancelled) throw;
      Fail(error.kind(), "{}: {}", rows.name(row), error.what());
    }
    if ((row + 1) % kRowsPerAdvance == 0) progress.Advance();
  }
  std::vector<NamedValue> results(stacks.size());
  std::ranges::transform(stacks, results.begin(), &Stack::result);
  return results;
}

}  // namespace ortlite::cli
