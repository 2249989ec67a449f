// What every CPU kernel is written with.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "backends/cpu/simd/routines.h"
#include "core/backend/backend.h"
#include "core/graph/op_cast.h"
#include "core/system/allocator.h"
#include "core/system/platform.h"
#include "core/system/threads.h"

namespace ortlite::cpu {

// The processor and the model's options, as each kernel needs them.
struct Cpu {
  const Routines& simd;
  CacheSizes caches;
  ConvAlgorithm conv;
  MemoryMode memory;
  Isa isa;
  Precision precision;  // kFloat32 keeps data in floats even where a model allows int8. kBfloat16 rounds factors.
};

// Hands out the aligned parts of a scratch area while preparing. A run then finds a part with In().
class ScratchLayout {
 public:
  template <typename T>
  struct Part {
    int64_t offset = 0;

    T* In(std::byte* scratch) const { return reinterpret_cast<T*>(scratch + offset); }
  };

  explicit ScratchLayout(int64_t taken = 0) : bytes_(taken) {}

  template <typename T>
  Part<T> Add(int64_t count) {
    const Part<T> part{bytes_};
    bytes_ = CheckedAdd(bytes_, RoundUp(CheckedMultiply(count, sizeof(T)), kAlignment));
    return part;
  }

  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_;
};

// The `index`th of `parts` nearly equal parts of [0, total), cut at multiples of `unit`.
inline Range PartOf(int64_t total, int64_t parts, int64_t index, int64_t unit = 1) {
  const int64_t units = CeilDiv(total, unit);
  return {std::min(total, units * index / parts * unit), std::min(total, units * (index + 1) / parts * unit)};
}

// Where the `position`th element of a nest, counted row-major over its first `axes` axes, lies in one of its arrays.
inline int64_t OffsetIn(const LoopNest& nest, int array, int64_t position, size_t axes) {
  return OffsetAt(position, std::span(nest.sizes).first(axes), nest.strides[array]);
}
inline int64_t OffsetIn(const LoopNest& nest, int array, int64_t position) {
  return OffsetIn(nest, array, position, nest.sizes.size());
}

// Calls visit(position, count) for the parts of `range` that each lie within one run of the nest's innermost axis.
template <typename Visit>
void ForEachRun(const LoopNest& nest, Range range, const Visit& visit) {
  while (range.size() > 0) {
    const int64_t count = std::min(range.size(), nest.sizes.back() - range.begin % nest.sizes.back());
    visit(range.begin, count);
    range.begin += count;
  }
}

// An operand's strides, or zeros if it is absent.
inline Strides StridesOr(const Operand& operand, int rank) {
  return operand.present() ? operand.strides : Strides(rank, 0);
}

// `order` with `axis` moved to its end.
inline AxisOrder WithInnermost(AxisOrder order, int axis) {
  std::erase(order, axis);
  order.push_back(axis);
  return order;
}

// `order` once `axes`, which ascend, are gone and the others renumbered: {0, 2, 3, 1} without {2} is {0, 2, 1}.
inline AxisOrder WithoutAxes(AxisOrder order, const std::vector<int>& axes) {
  std::erase_if(order, [&](int axis) { return std::ranges::binary_search(axes, axis); });
  for (int& axis : order) axis -= static_cast<int>(std::ranges::lower_bound(axes, axis) - axes.begin());
  return order;
}

inline AxisOrder OrderOf(const Operand& operand) { return ortlite::OrderOf(operand.shape(), operand.strides); }

// `order` with the reduced axes gathered at the innermost of them; the others keep their order. `axes` ascend.
inline AxisOrder WithAxesTogether(AxisOrder order, const Shape& shape, const std::vector<int>& axes) {
  const auto reduced = [&](int axis) { return std::ranges::binary_search(axes, axis); };
  const auto last =
      std::find_if(order.rbegin(), order.rend(), [&](int axis) { return reduced(axis) && shape[axis] > 1; });
  std::stable_partition(order.begin(), last.base(), [&](int axis) { return !reduced(axis); });
  return order;
}

// Each of these offers the kernel of one file, or declines. No operand of a fused operator is empty, and no first
// input.
using Consideration = std::optional<Offer>(const Cpu& cpu, const Op& op, const Operands& operands);
Consideration ConsiderArgReduce;
Consideration ConsiderAttention;
Consideration ConsiderConv;
Consideration ConsiderCopy;
Consideration ConsiderDeformConv;
Consideration ConsiderExpandedDepthwise;
Consideration ConsiderGatherElements;
Consideration ConsiderGridSample;
Consideration ConsiderIntegerProduct;
Consideration ConsiderMatMul;
Consideration ConsiderNBitsGather;
Consideration ConsiderNBitsProduct;
Consideration ConsiderNorm;
Consideration ConsiderPad;
Consideration ConsiderPool;
Consideration ConsiderProductSum;
Consideration ConsiderProgram;
Consideration ConsiderQuantization;
Consideration ConsiderQuantizedGather;
Consideration ConsiderRecurrence;
Consideration ConsiderReduce;
Consideration ConsiderResize;
Consideration ConsiderRoiAlign;
Consideration ConsiderScatterElements;
Consideration ConsiderSoftmax;
Consideration ConsiderTopK;

}  // namespace ortlite::cpu
