#include "ops/contrib/projections.h"

#include "ops/require_shape.h"
#include "ops/transformer/heads.h"

namespace ortlite {

Projections::Projections(const NodeDef& node) : widths_(node.GetInts("qkv_hidden_sizes")) {
  if (!widths_.empty() && (widths_.size() != 3 || ElementCount(widths_) == 0))
    Invalid("qkv_hidden_sizes must be three positive sizes, not {}", ToString(widths_));
}

Ints Projections::WidthsOf(int64_t columns) const { return widths_.empty() ? Ints(3, columns / 3) : widths_; }

void Projections::Validate(const Inputs& inputs, int rank) const {
  const int64_t features = inputs.Ranked(0, "input", rank).shape().back();
  const int64_t columns = inputs.Ranked(1, "weights", 2).shape()[1];
  const Ints widths = WidthsOf(columns);
  RequireShape(inputs, 1, "weights", {features, CheckedAdd(CheckedAdd(widths[0], widths[1]), widths[2])});
  RequireShape(inputs, 2, "bias", {columns});
}

std::array<Wire, 3> Projections::Split(Builder& builder, const Wire& projected, int64_t heads) const {
  const int64_t columns = projected.shape()[2];
  const Ints widths = WidthsOf(columns);
  const auto part = [&](int64_t begin, int64_t end, std::string_view what) {
    return SplitHeads(builder, builder.Slice(projected, 2, begin, end), heads, what);
  };
  return {part(0, widths[0], "the query"), part(widths[0], widths[0] + widths[1], "the key"),
          part(widths[0] + widths[1], columns, "the value")};
}

std::array<Wire, 3> SplitPackedHeads(Builder& builder, const Wire& packed, int64_t query_heads, int64_t key_heads) {
  const int64_t values_start = CheckedAdd(query_heads, key_heads);
  const Wire all = SplitHeads(builder, packed, CheckedAdd(values_start, key_heads), "the packed query");
  return {builder.Slice(all, 1, 0, query_heads), builder.Slice(all, 1, query_heads, values_start),
          builder.Slice(all, 1, values_start, values_start + key_heads)};
}

std::array<Wire, 3> SplitGroupedHeads(Builder& builder, const std::vector<Wire>& inputs, int64_t query_heads,
                                      int64_t key_heads) {
  if (key_heads <= 0 || query_heads <= 0 || query_heads % key_heads != 0)
    Invalid("num_heads={} must be a positive multiple of kv_num_heads={}", query_heads, key_heads);
  if (!inputs[1] && !inputs[2]) return SplitPackedHeads(builder, inputs[0], query_heads, key_heads);
  if (!inputs[1] || !inputs[2]) Invalid("key and value must come together");
  const Inputs tensors = TensorInputs(inputs);
  tensors.RequireSameType(0, 3);
  const Wire query = SplitHeads(builder, inputs[0], query_heads, "query");
  const Shape shape = {query.shape()[0], query.shape()[2], key_heads * query.shape()[3]};
  RequireShape(tensors, 1, "key", shape);
  RequireShape(tensors, 2, "value", shape);
  return {query, SplitHeads(builder, inputs[1], key_heads, "key"), SplitHeads(builder, inputs[2], key_heads, "value")};
}

}  // namespace ortlite
