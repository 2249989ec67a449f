#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "core/graph/op.h"

namespace ortlite {

// The base of ONNX's LinearAttention. For each token, with a head's state S [K, V], and a decay for each of its rows:
//   S *= exp(decay)    delta = beta * (value - key S)    S += key^T delta    result = scale * query S
// Without a beta, delta is the value. Consecutive queries may read one state, or consecutive states share a query and
// a key. Outputs: the results, the last states, and if the node names them, the states after each token.
class LinearAttentionBase : public TensorOp {
 public:
  enum Input : uint8_t {
    kQuery,  // [batch, steps, query heads * K]
    kKey,    // [batch, steps, key heads * K]
    kValue,  // [batch, steps, heads * V]
    kState,  // [batch, heads, K, V]. It and those that follow are optional.
    kDecay,  // [batch, steps, heads or heads * K]
    kBeta,   // [batch, steps, heads or 1]
  };

  explicit LinearAttentionBase(float scale) : scale_(scale) {}

  double ScaleFor(int64_t key_size) const {
    return scale_ != 0 ? scale_ : 1 / std::sqrt(std::max<int64_t>(key_size, 1));
  }

 private:
  float scale_;
};

}  // namespace ortlite
