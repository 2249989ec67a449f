// Convolutions with very few input channels. In the GEMM each tap would be over so soon that finding its pixels would
// take as long as its products.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/conv_f32_shallow.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include "backends/cpu/simd/conv_f32_shallow.h"
#include "backends/cpu/simd/gemm_tile-inl.h"
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

// Whole tiles of `rows` rows in all.
template <int kRows, int kVectors>
HWY_NOINLINE void MultiplyShallowTiles(const Product& description, const int64_t* offsets, int64_t rows) {
  for (int64_t row = 0; row < rows; row += kRows) {
    const Product& product = *Opaque(&description);
    const float* a[kRows];
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
      a[r] = product.a.table[row + r];
      const float* output = product.output.data + product.output.offsets[row + r];
      ORTLITE_UNROLL for (int i = 0; i < kVectors * kLanes; i += kMostLanes) __builtin_prefetch(output + i);
    }
    Vector sums[kVectors][kRows];
    StartTile(sums, product.epilogue);
    const float* b = product.b;
    const int64_t* const end = offsets + product.a.depth;
    const int64_t* offset = offsets;
    do {
      Vector weights[kVectors];
      ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = Load(b + v * kLanes);
      const int64_t at = *offset;
      ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
        const Vector value = Splat(a[r][at]);
        ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) sums[v][r] = hn::MulAdd(value, weights[v], sums[v][r]);
      }
      b += kVectors * kLanes;
    } while (++offset != end);
    StoreTile<kRows, kVectors, false>(sums, product, row);
  }
}

template <int kVectors = kTileVectors>
void MultiplyShallowPanel(const Product& product, const int64_t* offsets) {
  if constexpr (kVectors > 1) {
    if (product.columns <= (kVectors - 1) * kLanes) return MultiplyShallowPanel<kVectors - 1>(product, offsets);
  }
  // Eight sums hide the latency of each, and more addresses would not fit the registers.
  constexpr int kRows = std::min(8, kTileRows * kTileVectors / kVectors);
  const int64_t whole = product.rows / kRows * kRows;
  MultiplyShallowTiles<kRows, kVectors>(product, offsets, whole);
  if (whole == product.rows) return;
  // The last row fills up the last tile. That reads all its addends before it writes.
  std::array<const float*, kRows> table;
  std::array<int64_t, kRows> output_offsets;
  std::array<int64_t, kRows> addend_offsets;
  for (int r = 0; r < kRows; ++r) {
    const int64_t row = std::min(whole + r, product.rows - 1);
    table[r] = product.a.table[row];
    output_offsets[r] = product.output.offsets[row];
    addend_offsets[r] = product.addend.offsets[row];
  }
  Product last = product;
  last.a.table = table.data();
  last.output.offsets = output_offsets.data();
  last.addend.offsets = addend_offsets.data();
  MultiplyShallowTiles<kRows, kVectors>(last, offsets, kRows);
}

MultiplyShallow* ShallowRoutine() { return MultiplyShallowPanel<>; }

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
#include "backends/cpu/simd/conv_f32_shallow.h"

namespace ortlite::cpu {

MultiplyShallow* MultiplyShallowFor(Isa isa) { return ORTLITE_FOR_ISA(isa, ShallowRoutine)(); }

}  // namespace ortlite::cpu
#endif
