// Walking a dense array together with smaller ones that broadcast to it, a few hundred elements at a time.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/function_ref.h"
#include "core/tensor/convert.h"

namespace ortlite {

inline constexpr int64_t kLongestRun = 512;

// Consecutive elements of the dense array, and what each operand has at their places.
struct Run {
  struct Operand {
    int64_t first = 0;
    int64_t step = 0;  // 1, or 0 where one element is repeated.

    int64_t At(int64_t index) const { return first + index * step; }
  };

  int64_t first = 0;
  int64_t count = 0;
  std::array<Operand, 3> operands;
};

// Covers `shape` in row-major order. There are at most three operands, all dense.
void ForEachRun(const Shape& shape, const std::vector<Shape>& operands, FunctionRef<void(const Run&)> visit);

// Room for the widened elements of one run.
template <typename Wide>
class RunBuffer {
 public:
  std::span<Wide> Take(const Run& run) { return std::span<Wide>(values_).first(run.count); }

  // From the dense array.
  std::span<Wide> Load(const Tensor& tensor, const Run& run) {
    Widen(tensor, run.first, Take(run));
    return Take(run);
  }

  std::span<Wide> Load(const Tensor& tensor, const Run& run, int operand) {
    const auto [first, step] = run.operands[operand];
    const std::span<Wide> values = Take(run);
    Widen(tensor, first, step == 0 ? values.first(1) : values);
    if (step == 0) std::fill(values.begin() + 1, values.end(), values[0]);
    return values;
  }

 private:
  std::array<Wide, kLongestRun> values_;
};

}  // namespace ortlite
