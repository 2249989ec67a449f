#include "ops/transformer/cross_attention.h"

namespace ortlite {

Attended AttendToSharedKeys(Builder& builder, const Wire& query, const Wire& key, const Wire& value,
                            const AttentionOptions& options) {
  const int64_t entries = key.shape()[0];
  const int64_t rows = query.shape()[0];
  const int64_t heads = query.shape()[1];
  if (entries == 0 || rows <= entries || rows % entries != 0) return Attend(builder, query, key, value, options);
  const int64_t beams = rows / entries;
  // [entries * beams, heads, ...] becomes [entries, heads * beams, ...], or the other way.
  const auto swapped = [&](const Wire& wire, int64_t outer, int64_t inner, int64_t new_rows, int64_t new_heads) {
    const Shape& shape = wire.shape();
    const Wire apart = builder.Reshape(wire, {entries, outer, inner, shape[2], shape[3]});
    return builder.Reshape(builder.Transpose(apart, {0, 2, 1, 3, 4}), {new_rows, new_heads, shape[2], shape[3]});
  };
  const auto as_heads = [&](const Wire& wire) { return swapped(wire, beams, heads, entries, heads * beams); };
  const auto as_rows = [&](const Wire& wire) { return swapped(wire, heads, beams, rows, heads); };

  AttentionOptions grouped = options;
  const Shape scores = {rows, heads, query.shape()[2], key.shape()[2]};
  for (auto& [mask, name] : grouped.masks) {
    if (!BroadcastsTo(mask.shape(), scores))
      Invalid("{} {} does not broadcast to the scores {}", name, ToString(mask.shape()), ToString(scores));
    mask = as_heads(builder.Add("Expand", {mask, builder.IntList({rows, heads, 1, 1})}));
  }
  Attended attended = Attend(builder, as_heads(query), key, value, grouped);
  attended.output = as_rows(attended.output);
  if (attended.scores) attended.scores = as_rows(attended.scores);
  return attended;
}

}  // namespace ortlite
