// Resize along a line, its conversions of bytes, and GridSample in any mode.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/resample.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include "backends/cpu/simd/resample.h"
#include "backends/cpu/simd/sample-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

using Bytes = hn::Rebind<uint8_t, Floats>;

// A kWindows of 0 gathers, and a negative one stands for `windows`.
template <int kWindows>
HWY_INLINE Vector Pick(const float* from, hn::Vec<Offsets> picks, int64_t windows) {
  if constexpr (kWindows == 0) return hn::GatherIndex(Floats(), from, picks);
  const auto lanes = hn::IndicesFromVec(Floats(), hn::And(picks, hn::Set(Offsets(), kLanes - 1)));
  Vector values = hn::TableLookupLanes(Load(from), lanes);
  auto last = hn::Set(Offsets(), kLanes - 1);
  for (int64_t window = 1; window < (kWindows < 0 ? windows : kWindows); ++window) {
    values = hn::IfThenElse(hn::RebindMask(Floats(), hn::Gt(picks, last)),
                            hn::TableLookupLanes(Load(from + window * kLanes), lanes), values);
    last = hn::Add(last, hn::Set(Offsets(), kLanes));
  }
  return values;
}

template <int kWindows>
void ResampleWith(const LaneTaps& description, const float* line, float* output, int64_t outputs) {
  const LaneTaps taps = description;
  for (int64_t first = 0, entry = 0; first < outputs; first += kLanes) {
    Vector sum = Splat(-0.0F);
    for (const int64_t end = entry + taps.taps; entry < end; ++entry) {
      const auto picks = hn::LoadU(Offsets(), taps.picks + entry * kLanes);
      sum = Blended(sum, Pick<kWindows>(line + taps.starts[entry], picks, taps.windows),
                    Load(taps.weights + entry * kLanes));
    }
    Store(sum, output + first, outputs - first);
  }
}

void ResampleLine(const LaneTaps& taps, const float* line, float* output, int64_t outputs) {
  constexpr std::array kByWindows = {ResampleWith<0>, ResampleWith<1>, ResampleWith<2>, ResampleWith<-1>};
  kByWindows[std::min<int64_t>(taps.windows, 3)](taps, line, output, outputs);
}

// `sign` is 128 for int8, and else 0.
template <int kVectors>
HWY_INLINE void BlendByteVectors(const uint8_t* input, hn::Vec<Offsets> sign, const int64_t* offsets,
                                 const float* weights, int64_t taps, float* output) {
  Vector sums[kVectors];
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = Zeros();
  for (int64_t tap = 0; tap < taps; ++tap) {
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
      const auto codes = hn::PromoteTo(Offsets(), hn::LoadU(Bytes(), input + offsets[tap] + v * kLanes));
      sums[v] = hn::MulAdd(hn::ConvertTo(Floats(), hn::Sub(hn::Xor(codes, sign), sign)), Splat(weights[tap]), sums[v]);
    }
  }
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) Store(sums[v], output + v * kLanes);
}

void BlendBytes(const uint8_t* input, bool is_signed, const int64_t* offsets, const float* weights, int64_t taps,
                float* output, int64_t count) {
  const int32_t sign = is_signed ? 128 : 0;
  const auto signs = hn::Set(Offsets(), sign);
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes)
    BlendByteVectors<4>(input + i, signs, offsets, weights, taps, output + i);
  for (; i + kLanes <= count; i += kLanes) BlendByteVectors<1>(input + i, signs, offsets, weights, taps, output + i);
  for (; i < count; ++i) {
    float sum = 0;
    for (int64_t tap = 0; tap < taps; ++tap)
      sum += static_cast<float>((input[offsets[tap] + i] ^ sign) - sign) * weights[tap];
    output[i] = sum;
  }
}

int64_t RoundToBytes(const float* values, bool is_signed, float margin, uint8_t* output, int64_t count,
                     int32_t* doubtful) {
  const Vector lowest = Splat(is_signed ? -128 : 0);
  const Vector highest = Splat(is_signed ? 127 : 255);
  int64_t doubts = 0;
  for (int64_t first = 0; first < count; first += kLanes) {
    const Vector value = AtMost(AtLeast(FirstOr(Load(values + first), count - first, Zeros()), lowest), highest);
    const auto whole = hn::NearestInt(value);
    const auto bytes =
        hn::U8FromU32(hn::BitCast(hn::RebindToUnsigned<Floats>(), hn::And(whole, hn::Set(Offsets(), 0xff))));
    if (HWY_LIKELY(first + kLanes <= count)) {
      hn::StoreU(bytes, Bytes(), output + first);
    } else {
      uint8_t last[kLanes];
      hn::StoreU(bytes, Bytes(), last);
      std::memcpy(output + first, last, count - first);
    }
    const auto near = hn::Gt(hn::Abs(hn::Sub(value, hn::ConvertTo(Floats(), whole))), Splat(0.5F - margin));
    if (HWY_LIKELY(hn::AllFalse(Floats(), near))) continue;
    float flags[kLanes];
    Store(hn::IfThenElseZero(near, Splat(1)), flags);
    for (int64_t lane = 0; lane < std::min(kLanes, count - first); ++lane) {
      if (flags[lane] != 0) doubtful[doubts++] = static_cast<int32_t>(first + lane);
    }
  }
  return doubts;
}

// CubicWeight with a = -0.75, at the distances `t` and 1 + t, where `rest` is 1 - t.
HWY_INLINE Vector NearCubic(Vector t, Vector rest) {
  return hn::Mul(rest, hn::NegMulAdd(hn::MulSub(Splat(1.25F), t, Splat(1)), t, Splat(1)));
}
HWY_INLINE Vector FarCubic(Vector t, Vector rest) { return hn::Mul(hn::Mul(Splat(-0.75F), t), hn::Mul(rest, rest)); }

void FindTaps(const LaneGrid& rule, const float* grid, int64_t points, PointLanes& lanes) {
  for (int index = 0; index < rule.rank; ++index) {
    float coordinates[PointLanes::kMostPoints] = {};
    for (int64_t point = 0; point < points; ++point) coordinates[point] = grid[point * rule.rank + index];
    const BilinearRule::Axis axis = rule.axes[index];
    const Vector size = Splat(static_cast<float>(axis.size));
    for (int64_t first = 0; first < points; first += kLanes) {
      const Vector pixels = ToPixels(Load(coordinates + first), size, rule.align_corners);
      const auto known = hn::Eq(pixels, pixels);
      // Further out, all taps show the same.
      const Vector position = AtMost(AtLeast(hn::IfThenElseZero(known, pixels), Splat(-2)), hn::Add(size, Splat(1)));
      const Vector below = hn::Floor(position);
      const Vector t = hn::Sub(position, below);
      const Vector rest = hn::Sub(hn::Add(below, Splat(1)), position);
      Vector shares[LaneGrid::kMostTaps] = {FarCubic(t, rest), NearCubic(t, rest), NearCubic(rest, t),
                                            FarCubic(rest, t)};
      Vector cell = hn::Sub(below, Splat(1));
      if (rule.taps < 4) {
        cell = rule.taps == 1 ? hn::Round(position) : below;
        shares[0] = rule.taps == 1 ? Splat(1) : rest;
        shares[1] = t;
      }
      for (int tap = 0; tap < rule.taps; ++tap, cell = hn::Add(cell, Splat(1))) {
        hn::Vec<Offsets> offset;
        Vector weight;
        PlaceTap(axis, rule.clamps, known, cell, shares[tap], offset, weight);
        hn::StoreU(offset, Offsets(), &lanes.offsets[index][tap][first]);
        Store(weight, &lanes.weights[index][tap][first]);
      }
    }
  }
}

// Adds the taps along kAxis and the axes inside it, whose place and weight along the outer axes are given.
template <int kAxis>
HWY_INLINE Vector AddTaps(const LaneGrid& rule, const PointLanes& lanes, const float* plane, int64_t first,
                          hn::Vec<Offsets> offsets, Vector weights, Vector sum) {
  if constexpr (kAxis < 0) {
    return Blended(sum, hn::GatherIndex(Floats(), plane, offsets), weights);
  } else {
    const bool exists = kAxis < rule.rank;
    for (int tap = 0; tap < (exists ? rule.taps : 1); ++tap) {
      sum = AddTaps<kAxis - 1>(
          rule, lanes, plane, first,
          exists ? hn::Add(offsets, hn::LoadU(Offsets(), &lanes.offsets[kAxis][tap][first])) : offsets,
          exists ? hn::Mul(weights, Load(&lanes.weights[kAxis][tap][first])) : weights, sum);
    }
    return sum;
  }
}

void BlendTaps(const LaneGrid& rule, const PointLanes& lanes, const float* plane, float* output, int64_t points) {
  for (int64_t first = 0; first < points; first += kLanes) {
    Store(AddTaps<LaneGrid::kMostAxes - 1>(rule, lanes, plane, first, hn::Zero(Offsets()), Splat(1), Splat(-0.0F)),
          output + first, points - first);
  }
}

constexpr ResampleRoutines kRoutines = {ResampleLine, BlendBytes, RoundToBytes, FindTaps, BlendTaps};

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
namespace ortlite::cpu {

const ResampleRoutines& ResampleRoutinesFor(Isa isa) { return ORTLITE_FOR_ISA(isa, kRoutines); }

}  // namespace ortlite::cpu
#endif
