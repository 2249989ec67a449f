// The one attention operator. The parsers of all of ONNX's and com.microsoft's kinds produce it, and the optimizer
// recognizes it in graphs that spell it out.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/graph/comparable_op.h"

namespace ortlite {

// The letters are those of AttentionOp's inputs.
struct AttentionSizes {
  int64_t queries = 0;    // S
  int64_t depth = 0;      // D
  int64_t width = 0;      // E
  int64_t fresh = 0;      // F: the keys that are not in the past.
  int64_t past = 0;       // P
  int64_t keys = 0;       // T: P + F, or kKeyCount.
  int64_t capacity = 0;   // C: the larger of T and P.
  int64_t angles = 0;     // A
  int64_t pairs = 0;      // R
  bool cached = false;    // Whether there are presents.
  bool counts_on = true;  // Whether each token's position is one more than that of the token before.
};

// Which keys the queries of one head see: query q those in [q + behind, q + ahead) that lie below `length`.
struct KeyBounds {
  int64_t start = 0;  // The key at which the first query stands. The fresh keys enter a cache there.
  int64_t behind = 0;
  int64_t ahead = 0;
  int64_t length = 0;

  int64_t Begin(int64_t query) const { return std::clamp<int64_t>(query + behind, 0, length); }
  int64_t End(int64_t query) const { return std::clamp<int64_t>(query + ahead, 0, length); }
};

// softmax(cap(queries x keys * scale * factor) + masks) x values. 16-bit floats are computed in float32.
//
// The last two axes of each input are a matrix, and the others count the heads. They broadcast, which is how a group
// of heads shares its keys and values.
//
// Causality, windows and lengths are bounds: a key outside them takes no part, whatever it holds. A mask only adds to
// a score, so a NaN behind it still shows.
//
// With a past or kKeyCount, the queries attend to a cache, which is also an output: the present. For F = 2 and a first
// query that stands at key 3, it holds
//
//   past[0] past[1] past[2] fresh[0] fresh[1] 0 0 0
//
// Without a cache, the keys and the values may be int8, the codes of a quantized one, which count as their numbers.
//
// With tables of angles, the queries and the fresh keys are first rotated by their positions.
class AttentionOp final : public ComparableOp {
 public:
  enum Input : uint8_t {
    kQueries,     // [..., S, D]
    kKeys,        // [..., D, F]
    kValues,      // [..., F, E]
    kFactor,      // [..., 1, 1]. It and all that follow are optional.
    kSinks,       // [..., 1, 1]: one more score in each softmax, which has no value to go with it.
    kLengths,     // [..., 1, 1], int32 or int64: how many of the T keys are valid.
    kPastKeys,    // [..., P, D]
    kPastValues,  // [..., P, E]
    kKeyCount,    // One integer, T, for a cache that each sequence has filled to a length of its own.
    kCosines,     // [A, R]. These two may have 16 bits where the others have more.
    kSines,       // [A, R]
    kPositions,   // [..., S, 1], or [..., 1, 1] for the first; int64. By default, the keys at which the queries stand.
    kFirstMask,   // Any number of them, which broadcast to [..., S, T]. A bool adds 0 if true, else minus infinity.
  };

  enum Output : uint8_t {
    kResult,         // [..., S, E]
    kPresentKeys,    // [..., C, D]
    kPresentValues,  // [..., C, E]
  };

  // What a query gives if the bounds and masks leave it no key, so that its softmax is NaN.
  enum class WithoutKeys : uint8_t {
    kNan,
    kZeros,
    kZeroWeights,  // Its weights count as 0, and so do those of any other softmax that is NaN.
  };

  // At which keys the queries stand.
  enum class Alignment : uint8_t {
    kBehindPast,  // From P on.
    kFirst,       // From 0 on: the past only lends its capacity.
    kLastValid,   // They are the last of the valid ones.
  };

  // A window that hides nothing. No sequence is as long, and sums of a few such numbers stay in range.
  static constexpr int64_t kOpen = int64_t{1} << 61;

  bool Equals(const Op& other) const override;
  bool ReadsValue(int input) const override { return input == kKeyCount; }
  std::vector<TensorType> Infer(const Inputs& inputs) const override;
  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override;

  static AttentionSizes SizesOf(const Inputs& inputs);

  bool HasWindow() const { return left_window < kOpen || right_window < kOpen; }

  // Whether a kernel may scale the scores after their product. With a tiny scale, that product may overflow where the
  // score would be an ordinary number.
  bool MayScaleLast() const;

  // The valid lengths that fit the sizes, both ends included.
  int64_t LeastLength(const AttentionSizes& sizes) const;
  int64_t MostLength(const AttentionSizes& sizes) const;

  // The valid length that an element of kLengths stands for. Throws unless it fits.
  int64_t CheckedLength(int64_t element, const AttentionSizes& sizes) const;

  // For a head of this valid length, which is T without kLengths.
  KeyBounds BoundsOf(int64_t length, const AttentionSizes& sizes) const;

  // What the leading axes of an input broadcast to, given those of the output.
  const Shape& HeadsOf(int input, const Shape& output_heads) const {
    return regrouped_heads.empty() ? output_heads : regrouped_heads[input];
  }

  // Equals compares each of these.
  double scale = 1;
  float softcap = 0;  // If it is positive, cap(x) = softcap * tanh(x / softcap). Else cap(x) = x.
  WithoutKeys without_keys = WithoutKeys::kNan;
  Alignment alignment = Alignment::kBehindPast;
  bool lengths_less_one = false;  // kLengths is seqlens_k, which holds the last valid key, and not nonpad_kv_seqlen.
  bool interleaved = false;       // A rotated pair is two neighbours. Else its members lie R apart.
  bool exact = false;             // A sharp reader depends on the result, so the CPU never rounds its factors.

  // A query sees the key at which it stands, and so many before and after. Causal is right_window = 0.
  int64_t left_window = kOpen;
  int64_t right_window = kOpen;

  // Empty, or for each input what its leading axes broadcast to. A graph may reshape them between its steps, so these
  // differ, but all count the same heads in the same order. The output has those of the values.
  std::vector<Shape> regrouped_heads;
};

// The axes of an operand that count its heads.
inline Shape LeadingAxes(const Shape& shape) {
  return {shape.begin(), shape.end() - std::min<int64_t>(std::ssize(shape), 2)};
}

}  // namespace ortlite
