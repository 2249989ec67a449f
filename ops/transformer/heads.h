// What the parsers of attention share. Arrays of heads are [batch, heads, length, head size].
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "core/graph/builder.h"
#include "ops/transformer/attention_op.h"

namespace ortlite {

// From and to [batch, length, heads * head size]. Messages call the input `what`.
Wire SplitHeads(Builder& builder, const Wire& packed, int64_t heads, std::string_view what);
Wire MergeHeads(Builder& builder, const Wire& heads);

// `fresh` behind `past` along the length, or alone if that is absent.
Wire AppendToPast(Builder& builder, const Wire& past, const Wire& fresh, std::string_view what);

// The int64 constant first, first + 1, ... in the given shape.
Wire Positions(Builder& builder, const Shape& shape, int64_t first = 0);

// The scores that an operator can give as an output, in the order in which they arise.
enum class ScoreStage : uint8_t { kScaled, kCapped, kMasked, kProbabilities };

// AttentionOp explains most of these.
struct AttentionOptions {
  struct Mask {
    Wire wire;              // Bools or numbers that broadcast to [batch, heads, queries, keys].
    std::string_view name;  // For messages.
  };

  std::optional<float> scale;  // By default 1 / sqrt(head size).
  float softcap = 0;
  std::vector<Mask> masks;
  Wire sinks;  // [heads] or [1].
  int64_t offset = 0;
  Wire offsets;  // These two have an int64 for each sequence of the batch.
  Wire lengths;
  int64_t left_window = AttentionOp::kOpen;
  int64_t right_window = AttentionOp::kOpen;
  bool zeros_without_keys = false;          // Else a query that sees no key gives NaN.
  DType softmax_dtype = DType::kUndefined;  // Heeded where it is wider than that of the scores.
  std::optional<ScoreStage> shown;
};

// For an input that is always added to the scores, and so must hold numbers.
AttentionOptions::Mask BiasMask(const Wire& bias, std::string_view name);

struct Attended {
  Wire output;
  Wire scores;  // [batch, heads, queries, keys], if any are shown.
};

// Adds an AttentionOp. Consecutive query heads may share a head of the keys and values.
Attended Attend(Builder& builder, const Wire& query, const Wire& key, const Wire& value,
                const AttentionOptions& options);

// Turns pairs among the leading elements of each head by angles whose cosines and sines are
// [batch or 1, length, pairs]. A pair is two neighbours if `interleaved`, else its members lie `pairs` apart.
Wire Rotate(Builder& builder, const Wire& heads, const Wire& cosines, const Wire& sines, bool interleaved);

// The same with the angles taken from tables [positions, pairs] at `positions` [batch or 1, length].
Wire RotateAt(Builder& builder, const Wire& heads, const Wire& cosines, const Wire& sines, const Wire& positions,
              bool interleaved);

}  // namespace ortlite
