// A custom operator: padding that mirrors a tensor and repeats its edge, like numpy's mode "symmetric".
// Its attribute `pads` is laid out as in PyTorch: before and after the last axis, then the one before it, and so on.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <vector>

#include "ortlite/custom_operator.h"

namespace example {

inline std::vector<ortlite::TensorType> PaddedType(const ortlite::CustomNode& node,
                                                   std::span<const ortlite::Tensor> inputs) {
  if (inputs.size() != 1 || inputs[0].dtype() != ortlite::DType::kFloat32) {
    throw std::invalid_argument("it takes one tensor of float32");
  }
  const auto& pads = node.attribute<std::vector<int64_t>>("pads");
  const ortlite::Shape& given = inputs[0].shape();
  if (pads.size() % 2 != 0 || pads.size() / 2 > given.size()) {
    throw std::invalid_argument("pads must hold two amounts for each padded axis");
  }
  ortlite::Shape padded = given;
  for (size_t index = 0; index < pads.size(); ++index) {
    const size_t axis = given.size() - 1 - index / 2;
    if (pads[index] < 0 || pads[index] > given[axis]) {
      throw std::invalid_argument("each of pads must lie between 0 and the size of its axis");
    }
    padded[axis] += pads[index];
  }
  return {{ortlite::DType::kFloat32, padded}};
}

// The element that position `at` shows, along an axis of `size`: ... 1 0 | 0 1 2 | 2 1 ...
inline int64_t Mirrored(int64_t at, int64_t size) { return at < 0 ? -1 - at : std::min(at, 2 * size - 1 - at); }

inline void Pad(const ortlite::CustomNode& node, std::span<const ortlite::Tensor> inputs,
                std::span<ortlite::Tensor> outputs) {
  const auto& pads = node.attribute<std::vector<int64_t>>("pads");
  const ortlite::Shape& given = inputs[0].shape();
  const ortlite::Shape& padded = outputs[0].shape();
  const std::span<const float> from = inputs[0].values<float>();
  const std::span<float> to = outputs[0].values<float>();
  for (int64_t element = 0; element < std::ssize(to); ++element) {
    int64_t rest = element, source = 0, stride = 1;
    for (size_t back = 0; back < given.size(); ++back) {
      const size_t axis = given.size() - 1 - back;
      const int64_t before = 2 * back < pads.size() ? pads[2 * back] : 0;
      source += stride * Mirrored(rest % padded[axis] - before, given[axis]);
      rest /= padded[axis];
      stride *= given[axis];
    }
    to[element] = from[source];
  }
}

inline ortlite::CustomOperator ReflectionPadNd() {
  return {.domain = "com.example", .name = "ReflectionPadNd", .infer = PaddedType, .compute = Pad};
}

}  // namespace example
