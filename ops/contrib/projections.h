// The queries, keys and values of attention, where they come side by side. Each result is [batch, heads, length, size].
#pragma once

#include <array>
#include <cstdint>

#include "core/graph/builder.h"

namespace ortlite {

// One product makes all three. The attribute qkv_hidden_sizes gives their widths, unless they are equal.
class Projections {
 public:
  Projections() = default;
  explicit Projections(const NodeDef& node);

  // For the first three inputs: data of this rank, the weights and the optional bias.
  void Validate(const Inputs& inputs, int rank) const;

  // `projected` is [batch, length, columns].
  std::array<Wire, 3> Split(Builder& builder, const Wire& projected, int64_t heads) const;

 private:
  Ints WidthsOf(int64_t columns) const;

  Ints widths_;
};

// From [batch, length, (query_heads + 2 * key_heads) * size].
std::array<Wire, 3> SplitPackedHeads(Builder& builder, const Wire& packed, int64_t query_heads, int64_t key_heads);

// From the first three inputs, each [batch, length, heads * size]. Without the key and the value, the query is packed.
std::array<Wire, 3> SplitGroupedHeads(Builder& builder, const std::vector<Wire>& inputs, int64_t query_heads,
                                      int64_t key_heads);

}  // namespace ortlite
