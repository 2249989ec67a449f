#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/gemm_unpacked.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include "backends/cpu/simd/gemm_unpacked.h"
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

// Adds kTerms rows of b, from `first` on, to `count` columns of every row of the output.
template <int kTerms>
HWY_INLINE void AddTerms(const FewRowsProduct& product, int64_t first, int64_t column, int64_t count) {
  Vector terms[kTerms];
  const float* b = product.b.data + first * product.b.pitch + column;
  ORTLITE_UNROLL for (int t = 0; t < kTerms; ++t) terms[t] = Load(b + t * product.b.pitch, count);
  for (int64_t row = 0; row < product.rows; ++row) {
    const float* a = product.a.data + row * product.a.pitch + first;
    float* output = product.output.data + row * product.output.pitch + column;
    Vector sum = hn::Mul(terms[0], Splat(a[0]));
    ORTLITE_UNROLL for (int t = 1; t < kTerms; ++t) sum = hn::MulAdd(terms[t], Splat(a[t]), sum);
    Store(hn::Add(sum, Load(output, count)), output, count);
  }
}

template <int kTerms>
HWY_INLINE void AddRows(const FewRowsProduct& product, int64_t first) {
  // Short rows make one stream, which the processor does not recognize in this order.
  const bool fetches = kTerms > 1 && product.b.pitch < 1024;
  int64_t column = 0;
  for (; column + kLanes <= product.columns; column += kLanes) {
    if (fetches && column % kMostLanes == 0) {
      const float* ahead = product.b.data + (first + kTerms) * product.b.pitch + column * kTerms;
      ORTLITE_UNROLL for (int t = 0; t < kTerms; ++t) __builtin_prefetch(ahead + t * kMostLanes);
    }
    AddTerms<kTerms>(product, first, column, kLanes);
  }
  if (column < product.columns) AddTerms<kTerms>(product, first, column, product.columns - column);
}

void MultiplyFewRows(const FewRowsProduct& description) {
  constexpr int kTerms = 8;
  const FewRowsProduct product = description;
  for (int64_t row = 0; row < product.rows; ++row) std::fill_n(product.output.Row(row), product.columns, 0.0F);
  int64_t first = 0;
  for (; first + kTerms <= product.depth; first += kTerms) AddRows<kTerms>(product, first);
  for (; first < product.depth; ++first) AddRows<1>(product, first);
}

// The numbers of an array by column, for the lanes of MultiplyTiny.
HWY_INLINE const float* ByLane(const float* by_column, const int32_t* lane_columns, float* by_lane) {
  if (by_column == nullptr) return nullptr;
  for (int64_t lane = 0; lane < kLanes; ++lane) by_lane[lane] = by_column[lane_columns[lane]];
  return by_lane;
}

// A vector holds as many whole rows of a, and of the result, as fit. For 8 lanes, depth 2 and 3 columns:
//   result    r00 r01 r02 r10 r11 r12
//   term 0    a00 a00 a00 a10 a10 a10   times   b00 b01 b02 b00 b01 b02
//   term 1    a01 a01 a01 a11 a11 a11   times   b10 b11 b12 b10 b11 b12
// What is stored in the spare lanes is overwritten by the next rows.
void MultiplyTiny(const TinyProducts& description) {
  const TinyProducts products = description;
  const int64_t depth = products.depth;
  const int64_t columns = products.columns;
  const int64_t together = kLanes / std::max(depth, columns);
  int32_t lane_columns[kLanes] = {};
  int32_t lane_terms[kLanes] = {};
  for (int64_t row = 0, lane = 0; row < together; ++row) {
    for (int32_t column = 0; column < columns; ++column, ++lane) {
      lane_columns[lane] = column;
      lane_terms[lane] = static_cast<int32_t>(row * depth);
    }
  }
  const auto pick_columns = hn::SetTableIndices(Floats(), lane_columns);
  std::remove_const_t<decltype(pick_columns)> pick_terms[kLanes];
  const hn::RebindToSigned<Floats> integers;
  for (int32_t k = 0; k < depth; ++k)
    pick_terms[k] = hn::IndicesFromVec(Floats(), hn::Add(hn::LoadU(integers, lane_terms), hn::Set(integers, k)));
  float numbers[3][kLanes];
  RegisterEpilogue epilogue = products.epilogue;
  epilogue.scale = ByLane(epilogue.scale, lane_columns, numbers[0]);
  epilogue.bias = ByLane(epilogue.bias, lane_columns, numbers[1]);
  epilogue.slopes = ByLane(epilogue.slopes, lane_columns, numbers[2]);

  const float* a_end = products.a.Row(products.count - 1) + products.rows * depth;
  const float* b_end = products.b.Row(products.count - 1) + depth * columns;
  const int64_t results = products.count * products.rows * columns;
  for (int64_t matrix = 0; matrix < products.count; ++matrix) {
    Vector factors[kLanes];
    const float* b = products.b.data + matrix * products.b.pitch;
    for (int64_t k = 0; k < depth; ++k, b += columns)
      factors[k] = hn::TableLookupLanes(Load(b, b_end - b), pick_columns);
    for (int64_t row = 0; row < products.rows; row += together) {
      const float* a = products.a.data + matrix * products.a.pitch + row * depth;
      const Vector values = Load(a, a_end - a);
      Vector sum = Zeros();
      for (int64_t k = 0; k < depth; ++k)
        sum = hn::MulAdd(hn::TableLookupLanes(values, pick_terms[k]), factors[k], sum);
      const int64_t at = (matrix * products.rows + row) * columns;
      StoreWithEpilogue(sum, epilogue, products.addend == nullptr ? nullptr : products.addend + at,
                        products.output + at, 0, results - at);
    }
  }
}

const UnpackedRoutines& Table() {
  static constexpr UnpackedRoutines kRoutines{MultiplyFewRows, MultiplyTiny};
  return kRoutines;
}

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
#include "backends/cpu/simd/gemm_unpacked.h"

namespace ortlite::cpu {

const UnpackedRoutines& UnpackedRoutinesFor(Isa isa) { return ORTLITE_FOR_ISA(isa, Table)(); }

}  // namespace ortlite::cpu
#endif
