// Products of int8, and the conversions around them.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/gemm_int8.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include "backends/cpu/simd/bytes-inl.h"
#include "backends/cpu/simd/gemm_streamed.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

template <Form kForm, int kRows, int kVectors>
HWY_INLINE void AddUnits(IntVector (&sums)[kVectors][kRows], const float* const (&a)[kRows], int64_t k,
                         const float* b) {
  IntVector weights[kVectors];
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = LoadInts(b + v * kLanes);
  ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
    int32_t unit = 0;
    std::memcpy(&unit, static_cast<const void*>(a[r] + k), sizeof(unit));
    const IntVector data = hn::Set(Ints(), unit);
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) sums[v][r] = AddDots<kForm>(sums[v][r], data, weights[v]);
  }
}

// Rows past the last repeat it. With kStreams it prefetches each line of its own b, and else a little of the next.
template <Form kForm, int kRows, int kVectors, bool kStreams = false>
HWY_NOINLINE void MultiplyTile(const Product& product, ExcessRows excess, int64_t row, const float*& prefetched,
                               int64_t step) {
  const Gathered& from = product.a;
  const int64_t last = product.rows - 1 - row;
  for (int64_t r = 0; product.fetch_output && r < kRows && r <= last; ++r) {
    // One line more, since a row may start within a line.
    const float* place = product.addend.data + (row + r) * product.addend.pitch;
    ORTLITE_UNROLL for (int i = 0; i <= kVectors * kLanes; i += kMostLanes) __builtin_prefetch(place + i);
  }
  IntVector sums[kVectors][kRows];
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) sums[v][r] = hn::Zero(Ints());
  }
  const float* b = product.b;
  const float* upcoming = prefetched;
  const float* const* table = from.table + row;
  int64_t done = 0;  // Rows of b.
  for (int64_t tap = from.taps; tap > 0; --tap, table += from.pitch) {
    const float* a[kRows];
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) a[r] = table[std::min<int64_t>(r, last)];
    const int64_t end = from.offset + from.depth;
    int64_t k = from.offset;
    do {
      if constexpr (kStreams) {
        ORTLITE_UNROLL for (int i = 0; i < kVectors * kLanes; i += kMostLanes)
            __builtin_prefetch(b + i + kStreamBytesAhead / 4);
      } else {
        __builtin_prefetch(upcoming += step, 0, 2);
      }
      AddUnits<kForm>(sums, a, k, b);
      b += kVectors * kLanes;
    } while (++k < end);
    if constexpr (kForm == Form::kPairs) {
      for (done += from.depth; *excess.rows < done; ++excess.rows, excess.b += kTileVectors * kLanes)
        AddUnits<kForm>(sums, a, end - done + *excess.rows, excess.b);
    }
  }
  prefetched = upcoming;
  float* output = product.output.data + row * product.output.pitch;
  const int64_t pitch = product.output.pitch;
  ORTLITE_UNROLL for (int r = 0; r < kRows; ++r, output += pitch) {
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) StoreInts(sums[v][r], output + v * kLanes);
  }
}

template <Form kForm, int kVectors = kTileVectors>
void Multiply(const Product& product, ExcessRows excess) {
  if constexpr (kVectors > 1) {
    if (product.columns <= (kVectors - 1) * kLanes) return Multiply<kForm, kVectors - 1>(product, excess);
  }
  // Form::kPairs needs a register for the ones by which it widens its 16-bit sums.
  constexpr int kRows = kForm == Form::kPairs ? 4 : kTileRows;
  const int64_t steps = (product.rows + kRows - 1) / kRows * product.a.taps * product.a.depth;
  const int64_t step = std::min((product.upcoming_floats + steps - 1) / steps, kMostLanes);
  const float* upcoming = product.upcoming != nullptr ? product.upcoming : product.b;
  int64_t row = 0;
  if constexpr (kVectors == kTileVectors) {
    if (product.rows == 1) return MultiplyTile<kForm, 1, kVectors, true>(product, excess, 0, upcoming, 0);
    if (product.rows == 2) return MultiplyTile<kForm, 2, kVectors, true>(product, excess, 0, upcoming, 0);
    // So few tiles cannot prefetch all of the next panel.
    if (product.rows <= 3 * kRows) {
      MultiplyTile<kForm, kRows, kVectors, true>(product, excess, 0, upcoming, 0);
      row = kRows;
    }
  }
  for (; product.rows - row > 2; row += kRows)
    MultiplyTile<kForm, kRows, kVectors>(product, excess, row, upcoming, step);
  if (row < product.rows) MultiplyTile<kForm, 2, kVectors>(product, excess, row, upcoming, step);
}

// The exact sums in one vector of columns, and where they go.
class ColumnSums {
 public:
  HWY_INLINE ColumnSums(const Sums& sums, int64_t column)
      : zeros_(sums.row_sums == nullptr ? hn::Zero(Ints()) : LoadInts(sums.weight_zero_points + column)),
        offset_(sums.biases == nullptr ? hn::Zero(Ints()) : LoadInts(sums.biases + column)),
        sums_(sums),
        column_(column) {
    const IntVector centred_sums = hn::Sub(LoadInts(sums.weight_sums + column),
                                           hn::Mul(zeros_, hn::Set(Ints(), static_cast<int32_t>(sums.depth))));
    offset_ = hn::Sub(offset_, hn::Mul(hn::Set(Ints(), sums.data_zero_point), centred_sums));
  }

  HWY_INLINE IntVector offset() const { return offset_; }

  // Whether all lanes exist, the rows lie evenly, and no weight has a zero point. Loops with kPlain rely on that.
  HWY_INLINE bool IsPlain() const {
    return sums_.row_sums == nullptr && sums_.row_offsets == nullptr && column_ + kLanes <= sums_.columns;
  }

  template <bool kPlain>
  HWY_INLINE IntVector At(int64_t row) const {
    const IntVector value = hn::Add(LoadInts(sums_.data + row * sums_.pitch + column_), offset_);
    if (kPlain || sums_.row_sums == nullptr) return value;
    return hn::Sub(value, hn::Mul(hn::Set(Ints(), sums_.row_sums[row * kLanes]), zeros_));
  }

  template <bool kPlain>
  HWY_INLINE int64_t Place(int64_t row) const {
    return column_ + (kPlain || sums_.row_offsets == nullptr ? row * sums_.output_pitch : sums_.row_offsets[row]);
  }

  template <bool kPlain>
  HWY_INLINE int64_t Count() const {
    return kPlain ? kLanes : sums_.columns - column_;
  }

 private:
  IntVector zeros_;
  IntVector offset_;
  const Sums& sums_;
  int64_t column_;
};

// For one vector of columns in each row, calls epilogue(exact sums, offset in the output, columns that exist).
template <typename Apply>
HWY_INLINE void ForEachRow(const Sums& sums, int64_t column, const Apply& epilogue) {
  const ColumnSums exact(sums, column);
  if (exact.IsPlain()) {
    for (int64_t row = 0; row < sums.rows; ++row) epilogue(exact.At<true>(row), exact.Place<true>(row), kLanes);
    return;
  }
  for (int64_t row = 0; row < sums.rows; ++row) {
    epilogue(exact.At<false>(row), exact.Place<false>(row), exact.Count<false>());
  }
}

HWY_INLINE Vector ScaleAt(const Sums& sums, int64_t column) {
  const Vector factor =
      sums.factors == nullptr ? Splat(sums.factor) : Load(sums.factors + column, sums.columns - column);
  return sums.epilogue.scale == nullptr ? factor : hn::Mul(Load(sums.epilogue.scale + column), factor);
}

HWY_INLINE Vector BiasAt(const Sums& sums, int64_t column) {
  return sums.epilogue.bias == nullptr ? Zeros() : Load(sums.epilogue.bias + column);
}

void StoreInt32(const Sums& description) {
  const Sums sums = description;
  // Row after row, since rows that lie a power of two apart would push each other out of the cache.
  if (sums.columns == kTileVectors * kLanes && ColumnSums(sums, 0).IsPlain()) {
    IntVector offsets[kTileVectors];
    ORTLITE_UNROLL for (int v = 0; v < kTileVectors; ++v) offsets[v] = ColumnSums(sums, v * kLanes).offset();
    for (int64_t row = 0; row < sums.rows; ++row) {
      ORTLITE_UNROLL for (int v = 0; v < kTileVectors; ++v) {
        StoreInts(hn::Add(LoadInts(sums.data + row * sums.pitch + v * kLanes), offsets[v]),
                  static_cast<int32_t*>(sums.output) + row * sums.output_pitch + v * kLanes);
      }
    }
    return;
  }
  for (int64_t column = 0; column < sums.columns; column += kLanes) {
    ForEachRow(
        sums, column, [&](IntVector value, int64_t at, int64_t count) HWY_ATTR __attribute__((always_inline)) {
          Store(hn::BitCast(Floats(), value), static_cast<float*>(sums.output) + at, count);
        });
  }
}

void StoreFloat32(const Sums& description) {
  const Sums sums = description;
  for (int64_t column = 0; column < sums.columns; column += kLanes) {
    const Vector scale = ScaleAt(sums, column);
    const Vector bias = BiasAt(sums, column);
    ForEachRow(
        sums, column, [&](IntVector value, int64_t at, int64_t count) HWY_ATTR __attribute__((always_inline)) {
          Vector result = hn::MulAdd(hn::ConvertTo(Floats(), value), scale, bias);
          if (sums.addend != nullptr)
            result = hn::Add(result, Load(static_cast<const float*>(sums.addend) + at, count));
          Store(Activate(result, sums.epilogue, column), static_cast<float*>(sums.output) + at, count);
        });
  }
}

// Adding 1.5 * 2^23 rounds a small float to the nearest whole number, which is then in the low bits.
constexpr float kRounder = 12582912.0F;

HWY_INLINE IntVector RoundedPlus(Vector value, int zero) {
  const IntVector origin = hn::Sub(hn::BitCast(Ints(), Splat(kRounder)), hn::Set(Ints(), zero));
  return hn::Sub(hn::BitCast(Ints(), hn::Add(value, Splat(kRounder))), origin);
}

// The product is rounded, as it would be in a tensor of its own, and not fused with what is added to it.
HWY_INLINE Vector Scaled(Vector value, float scale) {
  Vector product = hn::Mul(value, Splat(scale));
#if defined(__x86_64__)
  asm("" : "+v"(product.raw));
#elif defined(__aarch64__)
  asm("" : "+w"(product.raw));
#endif
  return product;
}

HWY_INLINE Vector Dequantized(const uint8_t* from, int64_t count, const Int8Form& form) {
  return Scaled(hn::ConvertTo(Floats(), hn::Sub(LoadUint8(from, count, form.flip), hn::Set(Ints(), form.zero_point))),
                form.scale);
}

// x86's own packing, which saturates and works within each 128 bits.
#if HWY_TARGET == HWY_AVX3
HWY_INLINE __m512i PackWords(__m512i a, __m512i b) { return _mm512_packs_epi32(a, b); }
HWY_INLINE __m512i PackBytes(__m512i a, __m512i b) { return _mm512_packus_epi16(a, b); }
#elif HWY_TARGET == HWY_AVX2
HWY_INLINE __m256i PackWords(__m256i a, __m256i b) { return _mm256_packs_epi32(a, b); }
HWY_INLINE __m256i PackBytes(__m256i a, __m256i b) { return _mm256_packus_epi16(a, b); }
#elif HWY_ARCH_X86
HWY_INLINE __m128i PackWords(__m128i a, __m128i b) { return _mm_packs_epi32(a, b); }
HWY_INLINE __m128i PackBytes(__m128i a, __m128i b) { return _mm_packus_epi16(a, b); }
#endif

#if HWY_ARCH_X86
using AllBytes = hn::Repartition<uint8_t, Floats>;

// The bytes that lie nearest to these numbers of steps from the zero point, one vector after the other.
HWY_INLINE hn::Vec<AllBytes> PackFour(const Vector (&steps)[4], const Int8Form& form) {
  const hn::Repartition<int16_t, Floats> words;
  hn::Vec<decltype(words)> codes[2];
  ORTLITE_UNROLL for (int64_t pair = 0; pair < 2; ++pair) {
    const hn::Vec<decltype(words)> whole{PackWords(Nearest(steps[2 * pair]).raw, Nearest(steps[2 * pair + 1]).raw)};
    codes[pair] = hn::SaturatedAdd(whole, hn::Set(words, static_cast<int16_t>(form.zero_point)));
  }
  IntVector packed{PackBytes(codes[0].raw, codes[1].raw)};
  if constexpr (kLanes > 4) {
    // Packing leaves unit u of vector v in the place 4 * u + v.
    constexpr int32_t kOrders[2][kMostLanes] = {{0, 4, 1, 5, 2, 6, 3, 7},
                                                {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15}};
    packed = hn::TableLookupLanes(packed, hn::SetTableIndices(Ints(), kOrders[kLanes / kMostLanes]));
  }
  return hn::Xor(hn::BitCast(AllBytes(), packed), hn::Set(AllBytes(), form.flip));
}
#endif

// One vector of columns of an int8 output.
template <bool kAdds, bool kPlain>
HWY_INLINE void StoreInt8Columns(const Sums& sums, const ColumnSums& exact, Vector scale, Vector bias, Vector inverse) {
  auto* output = static_cast<uint8_t*>(sums.output);
  const int64_t count = exact.Count<kPlain>();
  // From the output's zero point, neither rounded nor yet within 8 bits.
  const auto steps_of = [&](int64_t row) HWY_ATTR __attribute__((always_inline)) {
    Vector real = hn::MulAdd(hn::ConvertTo(Floats(), exact.At<kPlain>(row)), scale, bias);
    real = hn::Min(hn::Max(real, Splat(sums.epilogue.low)), Splat(sums.epilogue.high));
    if (!kAdds) return real;
    const Vector own = hn::Sub(hn::Add(real, Splat(kRounder)), Splat(kRounder - static_cast<float>(sums.own_shift)));
    const auto* addend = static_cast<const uint8_t*>(sums.addend) + exact.Place<kPlain>(row);
    const Vector total = hn::Add(Scaled(own, sums.own_scale), Dequantized(addend, count, sums.addend_form));
    // total / scale without a division: times the inverse, and then corrected once by the remainder.
    const Vector rough = hn::Mul(total, inverse);
    const Vector rest = hn::NegMulAdd(rough, Splat(sums.output_form.scale), total);
    return hn::Min(hn::Max(hn::MulAdd(rest, inverse, rough), Splat(-512)), Splat(512));
  };
  int64_t row = 0;
#if HWY_ARCH_X86
  for (; row + 4 <= sums.rows; row += 4) {
    const Vector steps[4] = {steps_of(row), steps_of(row + 1), steps_of(row + 2), steps_of(row + 3)};
    HWY_ALIGN uint8_t bytes[4 * kLanes];
    hn::Store(PackFour(steps, sums.output_form), AllBytes(), bytes);
    ORTLITE_UNROLL for (int r = 0; r < 4; ++r) {
      StoreBytes(hn::LoadU(Uint8s(), bytes + r * kLanes), output + exact.Place<kPlain>(row + r), count);
    }
  }
#endif
  for (; row < sums.rows; ++row) {
    const auto bytes = hn::DemoteTo(Uint8s(), RoundedPlus(steps_of(row), sums.output_form.zero_point));
    StoreBytes(hn::Xor(bytes, hn::Set(Uint8s(), sums.output_form.flip)), output + exact.Place<kPlain>(row), count);
  }
}

template <bool kAdds>
HWY_INLINE void StoreInt8Of(const Sums& sums) {
  const Vector inverse = Splat(1 / sums.output_form.scale);
  for (int64_t column = 0; column < sums.columns; column += kLanes) {
    const Vector scale = ScaleAt(sums, column);
    const Vector bias = BiasAt(sums, column);
    const ColumnSums exact(sums, column);
    exact.IsPlain() ? StoreInt8Columns<kAdds, true>(sums, exact, scale, bias, inverse)
                    : StoreInt8Columns<kAdds, false>(sums, exact, scale, bias, inverse);
  }
}

void StoreInt8(const Sums& description) {
  const Sums sums = description;
  sums.addend != nullptr ? StoreInt8Of<true>(sums) : StoreInt8Of<false>(sums);
}

void Recode(const uint8_t* from, void* to, int64_t count, uint8_t flip, bool wide) {
  const hn::Repartition<uint16_t, Floats> halves;
  const hn::Rebind<uint8_t, decltype(halves)> bytes;
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    const auto value = hn::Xor(hn::LoadU(bytes, from + i), hn::Set(bytes, flip));
    wide ? hn::StoreU(hn::PromoteTo(halves, value), halves, static_cast<uint16_t*>(to) + i)
         : hn::StoreU(value, bytes, static_cast<uint8_t*>(to) + i);
  }
  for (; i < count && wide; ++i) static_cast<uint16_t*>(to)[i] = from[i] ^ flip;
  for (; i < count; ++i) static_cast<uint8_t*>(to)[i] = from[i] ^ flip;
}

void Interleave(const uint8_t* from, int64_t planes, int64_t plane_pitch, float* to, int64_t count, uint8_t flip,
                bool wide) {
  for (int64_t i = 0; i < count; i += kLanes) {
    IntVector units = hn::Zero(Ints());
    for (int64_t plane = planes; plane-- > 0;) {
      units =
          hn::Or(hn::ShiftLeftSame(units, wide ? 16 : 8), LoadUint8(from + plane * plane_pitch + i, count - i, flip));
    }
    Store(hn::BitCast(Floats(), units), to + i, count - i);
  }
}

// The quotient is bounded so that no byte saturates. The flip then only adds 128, modulo 256.
HWY_INLINE hn::Vec<Uint8s> QuantizedBytes(Vector value, const Int8Form& form) {
  const Vector ratio = hn::Div(value, Splat(form.scale));
  const Vector bounded = hn::Min(hn::Max(ratio, Splat(static_cast<float>(-form.zero_point))),
                                 Splat(static_cast<float>(255 - form.zero_point)));
  const IntVector code = RoundedPlus(hn::IfThenElseZero(hn::Eq(ratio, ratio), bounded), form.zero_point + form.flip);
  return hn::TruncateTo(Uint8s(), hn::BitCast(hn::RebindToUnsigned<Floats>(), code));
}

#if HWY_ARCH_X86
// As QuantizedBytes for four vectors, in fewer instructions. A quotient below int32 converts to its lowest number, so
// only the upper bound is left to set.
HWY_INLINE void QuantizeFour(const float* from, uint8_t* to, const Int8Form& form) {
  Vector ratios[4];
  ORTLITE_UNROLL for (int v = 0; v < 4; ++v) {
    const Vector ratio = hn::Div(Load(from + v * kLanes), Splat(form.scale));
    ratios[v] = hn::IfThenElseZero(hn::Eq(ratio, ratio), hn::Min(ratio, Splat(512)));
  }
  hn::StoreU(PackFour(ratios, form), AllBytes(), to);
}
#endif

void Quantize(const float* from, uint8_t* to, int64_t count, Int8Form form) {
  int64_t i = 0;
#if HWY_ARCH_X86
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) QuantizeFour(from + i, to + i, form);
#endif
  for (; i + kLanes <= count; i += kLanes) hn::StoreU(QuantizedBytes(Load(from + i), form), Uint8s(), to + i);
  if (i < count) StoreBytes(QuantizedBytes(Load(from + i, count - i), form), to + i, count - i);
}

void Dequantize(const uint8_t* from, float* to, int64_t count, Int8Form form) {
  for (int64_t i = 0; i < count; i += kLanes) Store(Dequantized(from + i, count - i, form), to + i, count - i);
}

// The range holds 0 already, which stands in for the lanes past the end. A NaN is beyond neither bound.
void WidenRange(const float* from, int64_t count, float& lowest, float& highest) {
  Vector lows[2] = {Splat(lowest), Splat(lowest)};
  Vector highs[2] = {Splat(highest), Splat(highest)};
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    ORTLITE_UNROLL for (int half = 0; half < 2; ++half) {
      lows[half] = AtMost(lows[half], Load(from + i + half * kLanes));
      highs[half] = AtLeast(highs[half], Load(from + i + half * kLanes));
    }
  }
  for (; i < count; i += kLanes) {
    lows[0] = AtMost(lows[0], Load(from + i, count - i));
    highs[0] = AtLeast(highs[0], Load(from + i, count - i));
  }
  lowest = hn::GetLane(hn::MinOfLanes(Floats(), hn::Min(lows[0], lows[1])));
  highest = hn::GetLane(hn::MaxOfLanes(Floats(), hn::Max(highs[0], highs[1])));
}

template <bool kHasDot = kMayHaveDot>
IntegerRoutines RoutinesWith(bool dot) {
  const DotProduct wide{Form::kWide, "widened", Multiply<Form::kWide>};
  DotProduct fastest = wide;
#if HWY_ARCH_X86
  fastest = {Form::kPairs, "pairs", Multiply<Form::kPairs>};
#elif defined(__wasm_relaxed_simd__)
  if (IsExact<Form::kUnsigned>()) {
    fastest = {Form::kUnsigned, "dot", Multiply<Form::kUnsigned>};
  } else if (IsExact<Form::kSigned>()) {
    fastest = {Form::kSigned, "dot", Multiply<Form::kUnsigned>};  // The instruction is the same.
  } else if (IsExact<Form::kPairs>()) {
    fastest = {Form::kPairs, "pairs", Multiply<Form::kPairs>};
  }
#endif
  if constexpr (kHasDot) {
    constexpr Form kForm = HWY_ARCH_X86 ? Form::kUnsigned : Form::kSigned;
    if (dot) fastest = {kForm, "dot", Multiply<kForm>};
  }
  return {.fastest = fastest,
          .wide = wide,
          .store_int32 = StoreInt32,
          .store_float32 = StoreFloat32,
          .store_int8 = StoreInt8,
          .recode = Recode,
          .interleave = Interleave,
          .quantize = Quantize,
          .dequantize = Dequantize,
          .widen_range = WidenRange};
}

IntegerRoutines MakeRoutines(bool dot) { return RoutinesWith(dot); }

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
#include <cstdlib>
#include <mutex>

#include "backends/cpu/simd/integer_routines.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace ortlite::cpu {
namespace {

bool HasDotProduct([[maybe_unused]] Isa isa) {
  // Lets tests reach the kernels of older processors on a newer one.
  if (const char* hidden = std::getenv("ORTLITE_TEST_NO_DOT_PRODUCT"); hidden != nullptr && *hidden != '\0')
    return false;
#if defined(__x86_64__)
  if (isa == Isa::kAvx512) return __builtin_cpu_supports("avx512vnni");
  constexpr unsigned kAvxVnni = 1U << 4;  // clang 16 has no name for it.
  std::array<unsigned, 4> words{};
  return isa == Isa::kAvx2 && __get_cpuid_count(7, 1, words.data(), &words[1], &words[2], &words[3]) != 0 &&
         (words[0] & kAvxVnni) != 0;
#elif defined(__aarch64__) && defined(__linux__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

}  // namespace

const IntegerRoutines& IntegerRoutinesFor(Isa isa) {
  static std::array<IntegerRoutines, 4> tables;
  static std::array<std::once_flag, 4> filled;
  IntegerRoutines& routines = tables.at(static_cast<size_t>(isa));
  std::call_once(filled.at(static_cast<size_t>(isa)), [&] {
    routines = ORTLITE_FOR_ISA(isa, MakeRoutines)(HasDotProduct(isa));
    AddIntegerConvRoutines(isa, routines);
  });
  return routines;
}

}  // namespace ortlite::cpu
#endif
