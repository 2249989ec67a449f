// Highway's operations as instructions of WebAssembly's relaxed SIMD, which Highway 1.0 does not know. These overloads
// for whole vectors are preferred to its templates. An engine may fuse a multiply-add or not, but always does the same;
// the routines allow both, as they do on x86 with and without FMA.
#pragma once

#if defined(__wasm_relaxed_simd__)
#include <hwy/highway.h>
#include <wasm_simd128.h>

namespace hwy::HWY_NAMESPACE {

HWY_INLINE Vec128<float> MulAdd(Vec128<float> a, Vec128<float> b, Vec128<float> sum) {
  return Vec128<float>{wasm_f32x4_relaxed_madd(a.raw, b.raw, sum.raw)};
}

HWY_INLINE Vec128<float> NegMulAdd(Vec128<float> a, Vec128<float> b, Vec128<float> sum) {
  return Vec128<float>{wasm_f32x4_relaxed_nmadd(a.raw, b.raw, sum.raw)};
}

// It is defined for a mask whose lanes are all ones or all zeros, as Highway's are.
HWY_INLINE Vec128<float> IfThenElse(Mask128<float> mask, Vec128<float> yes, Vec128<float> no) {
  return Vec128<float>{wasm_i32x4_relaxed_laneselect(yes.raw, no.raw, mask.raw)};
}

}  // namespace hwy::HWY_NAMESPACE
#endif
