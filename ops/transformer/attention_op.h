// The one attention operator. The parsers of all of ONNX's and com.microsoft's kinds produce it, and the optimizer
// recognizes it in graphs that spell it out.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/graph/op.h"

namespace ortlite {

// Which keys the queries of one head see: query q those in [q + behind, q + ahead) that lie below `length`.
struct KeyBounds {
  int64_t behind = 0;
  int64_t ahead = 0;
  int64_t length = 0;

  int64_t Begin(int64_t query) const { return std::clamp<int64_t>(query + behind, 0, length); }
  int64_t End(int64_t query) const { return std::clamp<int64_t>(query + ahead, 0, length); }
};

// softmax(cap(queries x keys * scale * factor) + masks) x values, in float32 or float64.
//
// The last two axes of each input are a matrix, and the others count the heads. They broadcast, which is how a group
// of heads shares its keys and values.
//
// Causality, windows and lengths are bounds: a key outside them takes no part, whatever it holds. A mask only adds to
// a score, so a NaN behind it still shows.
class AttentionOp final : public TensorOp {
 public:
  enum Input : uint8_t {
    kQueries,    // [..., S, D]
    kKeys,       // [..., D, T]
    kValues,     // [..., T, E]
    kFactor,     // [..., 1, 1] and optional, as the next three are.
    kSinks,      // One more score in each softmax, which has no value to go with it.
    kOffsets,    // int64, added to `offset`.
    kLengths,    // int64: how many of the keys are valid.
    kFirstMask,  // Any number of them, which broadcast to [..., S, T]. A bool adds 0 if true, else minus infinity.
  };

  // What a query gives if the bounds and masks leave it no key, so that its softmax is NaN.
  enum class WithoutKeys : uint8_t {
    kNan,
    kZeros,
    kZeroWeights,  // Its weights count as 0, and so do those of any other softmax that is NaN.
  };

  // A window that hides nothing. No sequence is as long, and sums of a few such numbers stay in range.
  static constexpr int64_t kOpen = int64_t{1} << 61;

  std::vector<TensorType> Infer(const Inputs& inputs) const override;
  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override;

  bool HasWindow() const { return left_window < kOpen || right_window < kOpen; }

  // For a head with these elements of kOffsets and kLengths, which are null if absent.
  KeyBounds BoundsOf(const int64_t* head_offset, const int64_t* head_length, int64_t keys) const;

  // What the leading axes of an input broadcast to, given those of the output.
  const Shape& HeadsOf(int input, const Shape& output_heads) const {
    return regrouped_heads.empty() ? output_heads : regrouped_heads[input];
  }

  double scale = 1;
  float softcap = 0;  // If it is positive, cap(x) = softcap * tanh(x / softcap). Else cap(x) = x.
  WithoutKeys without_keys = WithoutKeys::kNan;

  // Query q stands at the key offset + q. It sees that one, and so many before and after. Causal is right_window = 0.
  int64_t offset = 0;
  int64_t left_window = kOpen;
  int64_t right_window = kOpen;

  // Empty, or for each input what its leading axes broadcast to. A graph may reshape them between its steps, so these
  // differ, but all count the same heads in the same order. The output has those of the values.
  std::vector<Shape> regrouped_heads;
};

}  // namespace ortlite
