#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/gemm_dots.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include "backends/cpu/simd/gemm_dots.h"
#include "backends/cpu/simd/halves-inl.h"
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

constexpr int kColumns = DotsProduct::kTileColumns;
constexpr int kMostRows = kRegisters == 32 ? 6 : 3;

// Columns past the last repeat it. The next tile's weights are prefetched in the order of memory, as one stream.
template <DType kType, int kRows>
HWY_NOINLINE void MultiplyTile(const DotsProduct& product, int64_t row, int64_t column) {
  constexpr int64_t kStep = kVectorBytes<kType>;
  const int64_t depth = product.depth;
  const int64_t column_bytes = product.weight_pitch * (kStep / kLanes);
  const int64_t columns = std::min<int64_t>(kColumns, product.columns - column);
  const std::byte* first = static_cast<const std::byte*>(product.weights) + column * column_bytes;
  const std::byte* b[kColumns];
  ORTLITE_UNROLL for (int c = 0; c < kColumns; ++c) b[c] = first + std::min<int64_t>(c, columns - 1) * column_bytes;
  const float* a[kRows];
  Vector sums[kColumns][kRows];
  ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
    a[r] = product.data.Row(row + r);
    ORTLITE_UNROLL for (int c = 0; c < kColumns; ++c) sums[c][r] = Zeros();
  }
  const std::byte* upcoming = first + kColumns * column_bytes;
  int64_t k = 0;
  for (; k + kLanes <= depth; k += kLanes, upcoming += kColumns * kStep) {
    if (row == 0) {
      ORTLITE_UNROLL for (int byte = 0; byte < kColumns * kStep; byte += 64) __builtin_prefetch(upcoming + byte, 0, 2);
    }
    Vector values[kRows];
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) values[r] = Load(a[r] + k);
    ORTLITE_UNROLL for (int c = 0; c < kColumns; ++c) {
      const Vector weights = LoadWidened<kType>(b[c] + k * (kStep / kLanes));
      ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) AddProduct(sums[c][r], values[r], weights);
    }
  }
  Vector totals[kColumns][kRows];
  ORTLITE_UNROLL for (int c = 0; c < kColumns; ++c) {
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) totals[c][r] = sums[c][r];
  }
  for (int64_t c = 0; c < columns; ++c) {
    alignas(kStep) std::byte last[kStep] = {};
    if (k < depth) std::memcpy(last, first + c * column_bytes + k * (kStep / kLanes), (depth - k) * (kStep / kLanes));
    const float bias = product.bias == nullptr ? 0 : product.bias[column + c];
    for (int r = 0; r < kRows; ++r) {
      Vector total = totals[c][r];
      if (k < depth)
        total = hn::MulAdd(Load(product.data.Row(row + r) + k, depth - k), LoadWidened<kType>(last), total);
      product.output.Row(row + r)[column + c] = Sum(total) + bias;
    }
  }
}

template <DType kType, int kRows = kMostRows>
HWY_INLINE void MultiplyRows(const DotsProduct& product, int64_t row, int64_t column) {
  if constexpr (kRows > 1) {
    if (product.rows - row < kRows) return MultiplyRows<kType, kRows - 1>(product, row, column);
  }
  MultiplyTile<kType, kRows>(product, row, column);
}

template <DType kType>
void Multiply(const DotsProduct& product) {
  for (int64_t column = 0; column < product.columns; column += kColumns) {
    for (int64_t row = 0; row < product.rows; row += kMostRows) MultiplyRows<kType>(product, row, column);
  }
}

MultiplyByDots* RoutineOf(DType dtype) {
  using enum DType;
  return dtype == kFloat16 ? Multiply<kFloat16> : dtype == kBfloat16 ? Multiply<kBfloat16> : Multiply<kFloat32>;
}

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
#include "backends/cpu/simd/gemm_dots.h"

namespace ortlite::cpu {

MultiplyByDots* MultiplyByDotsFor(Isa isa, DType dtype) { return ORTLITE_FOR_ISA(isa, RoutineOf)(dtype); }

}  // namespace ortlite::cpu
#endif
