// The pieces that every attention operator is spelled with. Arrays of heads are [batch, heads, length, head size].
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "core/builder.h"

namespace ortlite {

// From and to [batch, length, heads * head size]. Messages call the input `what`.
Wire SplitHeads(Builder& builder, const Wire& packed, int64_t heads, std::string_view what);
Wire MergeHeads(Builder& builder, const Wire& heads);

// `fresh` behind `past` along the length, or alone if that is absent.
Wire AppendToPast(Builder& builder, const Wire& past, const Wire& fresh, std::string_view what);

// The int64 constant first, first + 1, ... in the given shape.
Wire Positions(Builder& builder, const Shape& shape, int64_t first = 0);

// Gathers conditions and biases into one array to be added to the scores [batch, heads, queries, keys].
class AttentionMask {
 public:
  AttentionMask(Builder& builder, const Wire& query, const Wire& key);

  const Shape& scores_shape() const { return scores_shape_; }

  // Each argument must broadcast to the scores.
  void AddBias(const Wire& bias, std::string_view what);
  void Allow(const Wire& allowed, std::string_view what);

  // Query i sees keys up to past + i.
  void AllowCausal(int64_t past);

  // Absent if nothing is masked.
  Wire Additive() const;

 private:
  void RequireBroadcast(const Wire& wire, std::string_view what) const;

  Builder& builder_;
  DType dtype_;
  Shape scores_shape_;
  Wire bias_;
  Wire allowed_;
};

struct AttentionOptions {
  std::optional<float> scale;     // By default 1 / sqrt(head size).
  float softcap = 0;              // If positive, scores become softcap * tanh(score / softcap) ahead of the mask.
  Wire mask;                      // From AttentionMask.
  Wire sinks;                     // [heads] or [1]: one more score in each softmax, which has no value to go with it.
  bool zero_masked_rows = false;  // Whether a query whose keys the mask all hides gives zeros, and not NaN.
  DType softmax_dtype = DType::kUndefined;  // Heeded where it is wider than that of the scores.
};

struct AttentionStages {
  Wire scaled;  // These four are [batch, heads, queries, keys].
  Wire capped;
  Wire masked;
  Wire probabilities;
  Wire output;
};

// softmax(scale * query * key' + mask) * value. Consecutive query heads may share a head of the keys and values.
AttentionStages Attend(Builder& builder, const Wire& query, const Wire& key, const Wire& value,
                       const AttentionOptions& options);

// Turns pairs among the leading elements of each head by angles whose cosines and sines are
// [batch or 1, length, pairs]. A pair is two neighbours if `interleaved`, else its members lie `pairs` apart.
Wire Rotate(Builder& builder, const Wire& heads, const Wire& cosines, const Wire& sines, bool interleaved);

// The same with the angles taken from tables [positions, pairs] at `positions` [batch or 1, length].
Wire RotateAt(Builder& builder, const Wire& heads, const Wire& cosines, const Wire& sines, const Wire& positions,
              bool interleaved);

}  // namespace ortlite
