// What the routines that interpolate share. Included once for each target.
#if defined(ORTLITE_SAMPLE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTLITE_SAMPLE_INL_H
#undef ORTLITE_SAMPLE_INL_H
#else
#define ORTLITE_SAMPLE_INL_H
#endif

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {

using Offsets = hn::RebindToSigned<Floats>;

// Rounds exactly as GridRule::ToPixels does.
HWY_INLINE Vector ToPixels(Vector coordinates, Vector size, bool align_corners) {
  const Vector one = Splat(1);
  const Vector half = Splat(0.5F);
  const Vector shifted = hn::Add(coordinates, one);
  return align_corners ? hn::Mul(hn::Mul(shifted, half), hn::Sub(size, one))
                       : hn::Mul(hn::Sub(hn::Mul(shifted, size), one), half);
}

// The offset of the whole position `cell`, which is moved into the image, and its share, which is 0 where the position
// is not `known`, or shows a zero.
HWY_INLINE void PlaceTap(BilinearRule::Axis axis, bool clamps, hn::Mask<Floats> known, Vector cell, Vector share,
                         hn::Vec<Offsets>& offset, Vector& weight) {
  const Vector inside = AtMost(AtLeast(cell, Zeros()), Splat(static_cast<float>(axis.size - 1)));
  offset = hn::Mul(hn::ConvertTo(Offsets(), inside), hn::Set(Offsets(), axis.pitch));
  weight = hn::IfThenElseZero(clamps ? known : hn::And(known, hn::Eq(inside, cell)), share);
}

// A tap without weight adds nothing, though it be infinite.
HWY_INLINE Vector Blended(Vector sum, Vector value, Vector weight) {
  return hn::MulAdd(hn::IfThenZeroElse(hn::Eq(weight, Zeros()), value), weight, sum);
}

}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
