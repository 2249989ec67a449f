#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/gemm_typed.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include <type_traits>

#include "backends/cpu/simd/gemm_typed.h"
#include "backends/cpu/simd/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
HWY_INLINE Pack<T> MultiplyAdd(Pack<T> a, Pack<T> b, Pack<T> sum) {
#if HWY_HAVE_FLOAT64
  if constexpr (std::is_same_v<T, double>) {
    using Doubles = hn::Vec<hn::ScalableTag<double>>;
    return hn::MulAdd(LoadAs<Doubles>(&a), LoadAs<Doubles>(&b), LoadAs<Doubles>(&sum)).raw;
  }
#endif
  return sum + a * b;
}

template <typename T, int kRows>
HWY_INLINE void MultiplyTile(const TypedProduct& product, int64_t row) {
  constexpr int64_t kStep = kLanesOf<T>;
  constexpr int64_t kWidth = kTileVectors * kStep;
  Pack<T> sums[kRows][kTileVectors] = {};
  const T* a = static_cast<const T*>(product.a) + row * product.row_stride;
  const T* b = static_cast<const T*>(product.panel);
  for (int64_t k = 0; k < product.depth; ++k, b += kWidth) {
    Pack<T> factors[kTileVectors];
    ORTLITE_UNROLL for (int v = 0; v < kTileVectors; ++v) factors[v] = LoadAs<Pack<T>>(b + v * kStep);
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
      const Pack<T> value = Repeated(a[r * product.row_stride + k * product.depth_stride]);
      ORTLITE_UNROLL for (int v = 0; v < kTileVectors; ++v) sums[r][v] = MultiplyAdd<T>(value, factors[v], sums[r][v]);
    }
  }
  T* output = static_cast<T*>(product.sums) + row * kWidth;
  ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
    ORTLITE_UNROLL for (int v = 0; v < kTileVectors; ++v, output += kStep) {
      StoreAt(product.accumulate ? sums[r][v] + LoadAs<Pack<T>>(output) : sums[r][v], output);
    }
  }
}

template <typename T>
void Multiply(const TypedProduct& description) {
  // A product of integers takes registers of its own.
  constexpr int kRows = std::is_integral_v<T> ? 3 : kTileRows;
  const TypedProduct product = description;
  int64_t row = 0;
  for (; row + kRows <= product.rows; row += kRows) MultiplyTile<T, kRows>(product, row);
  for (; row < product.rows; ++row) MultiplyTile<T, 1>(product, row);
}

MultiplyTyped* RoutineOf(DType dtype) {
  using enum DType;
  if (dtype == kInt32 || dtype == kUint32) return Multiply<uint32_t>;
  if (dtype == kInt64 || dtype == kUint64) return Multiply<uint64_t>;
  return dtype == kFloat64 ? Multiply<double> : nullptr;
}

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
#include "backends/cpu/simd/gemm_typed.h"

namespace ortlite::cpu {

MultiplyTyped* MultiplyTypedFor(Isa isa, DType dtype) { return ORTLITE_FOR_ISA(isa, RoutineOf)(dtype); }

}  // namespace ortlite::cpu
#endif
