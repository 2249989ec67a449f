// What the composite quantized operators share.
#pragma once

#include <numeric>
#include <string_view>

#include "core/graph/builder.h"
#include "ops/quantization/quantize.h"

namespace ortlite {

// A scale or zero point that must hold for a whole tensor, as a scalar. An absent one stays absent.
inline Wire PerTensor(Builder& builder, const Wire& parameter, std::string_view what) {
  if (!parameter) return parameter;
  if (parameter.tensor().size() != 1)
    Invalid("{} must be one number, but has shape {}", what, ToString(parameter.shape()));
  return builder.Reshape(parameter, {});
}

inline Wire MoveAxis(Builder& builder, const Wire& x, int from, int to) {
  if (x.rank() < 3)
    Invalid("the input needs a batch, a channel and a spatial axis, but has shape {}", ToString(x.shape()));
  Ints permutation(x.rank());
  std::iota(permutation.begin(), permutation.end(), 0);
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + to, from);
  return builder.Transpose(x, permutation);
}

inline Wire ToChannelsFirst(Builder& builder, const Wire& x) { return MoveAxis(builder, x, x.rank() - 1, 1); }
inline Wire ToChannelsLast(Builder& builder, const Wire& x) { return MoveAxis(builder, x, 1, x.rank() - 1); }

}  // namespace ortlite
