// The register-tiled GEMM on pairs of bfloat16. As in dot-inl.h, the instructions are written out.
#include "backends/cpu/simd/gemm_bfloat16.h"

#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/gemm_bfloat16.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if (defined(__x86_64__) && HWY_TARGET == HWY_AVX3) || defined(__aarch64__)
#include "backends/cpu/simd/gemm_panel-inl.h"
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

using Halves = hn::Repartition<uint16_t, Floats>;

struct PairStep {
  static constexpr int kLeastEvenRows = kTileRows - 1;  // Only the shortest products have lower tiles.

  static HWY_INLINE void Add(Vector& sum, Vector a, Vector b) {
#if defined(__x86_64__)
    asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#elif defined(__clang__)
    // The encoding of bfdot, for the reason that dot-inl.h gives.
    asm(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n\t"
        ".equ .Lnumber_of_v\\n, \\n\n\t.endr\n\t"
        ".inst 0x6e40fc00 | .Lnumber_of_%0 | (.Lnumber_of_%1 << 5) | (.Lnumber_of_%2 << 16)"
        : "+w"(sum.raw)
        : "w"(a.raw), "w"(b.raw));
#else
    asm volatile(".arch armv8.2-a+bf16\n\tbfdot %0.4s, %1.8h, %2.8h" : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw));
#endif
  }

  static HWY_INLINE Vector Added(Vector sum, Vector a, Vector b) {
    Add(sum, a, b);
    return sum;
  }
};

#if defined(__x86_64__)
// The lanes of `first`, and then those of `second`.
HWY_INLINE Vector InTurn(Vector first, Vector second) {
  asm("vcvtne2ps2bf16 %0, %1, %0" : "+v"(first.raw) : "v"(second.raw));
  return first;
}

// Each lane pairs that of `first` with that of `second`.
HWY_INLINE Vector SideBySide(Vector first, Vector second) {
  const hn::RebindToUnsigned<Floats> words;
  const auto lanes = hn::Iota(words, 0);
  const auto places = hn::Or(lanes, hn::ShiftLeft<16>(hn::Add(lanes, hn::Set(words, kLanes))));
  auto halves = hn::BitCast(Halves(), InTurn(first, second));
  halves.raw = _mm512_permutexvar_epi16(places.raw, halves.raw);
  return hn::BitCast(Floats(), halves);
}
#else
// The odd halves hold the results.
HWY_INLINE hn::Vec<Halves> Rounded(Vector value) {
  const hn::RebindToUnsigned<Floats> words;
  const auto bits = hn::BitCast(words, value);
  const auto bias = hn::Add(hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1)), hn::Set(words, 0x7fff));
  const auto quiet = hn::Or(bits, hn::Set(words, 0x400000));
  return hn::BitCast(Halves(), hn::IfThenElse(hn::RebindMask(words, hn::Eq(value, value)), hn::Add(bits, bias), quiet));
}

HWY_INLINE Vector InTurn(Vector first, Vector second) {
  return hn::BitCast(Floats(), hn::ConcatOdd(Halves(), Rounded(second), Rounded(first)));
}

HWY_INLINE Vector SideBySide(Vector first, Vector second) {
  auto halves = Rounded(first);
  halves.raw = vtrn2q_u16(halves.raw, Rounded(second).raw);
  return hn::BitCast(Floats(), halves);
}
#endif

void RoundRows(const ConstRows& from, const Rows& to, int64_t rows, int64_t columns) {
  const int64_t whole = columns & -(2 * kLanes);
  const int64_t rest = columns - whole;
  const ConstRows source = from;  // Copies, which no store can change.
  const Rows target = to;
  for (int64_t row = 0; row < rows; ++row) {
    const float* floats = source.Row(row);
    float* pairs = target.Row(row);
    for (const float* end = floats + whole; floats < end; floats += 2 * kLanes, pairs += kLanes)
      Store(InTurn(Load(floats), Load(floats + kLanes)), pairs);
    if (rest == 0) continue;
    const Vector second = rest > kLanes ? Load(floats + kLanes, rest - kLanes) : Zeros();
    Store(InTurn(Load(floats, rest), second), pairs, PairsOf(rest));
  }
}

void PairRows(const float* from, int64_t rows, int64_t width, float* to) {
  for (; rows > 1; rows -= 2, from += 2 * width, to += width) {
    for (int64_t column = 0; column < width; column += kLanes)
      Store(SideBySide(Load(from + column), Load(from + width + column)), to + column);
  }
  for (int64_t column = 0; column < width && rows == 1; column += kLanes)
    Store(SideBySide(Load(from + column), Zeros()), to + column);
}

Bfloat16Routines MakeRoutines(const Routines& floats) {
  Bfloat16Routines routines{floats, RoundRows, PairRows};
  routines.simd.multiply_panel = MultiplyPanel<PairStep>;
  routines.simd.multiply_row = MultiplyRow<PairStep>;
  return routines;
}

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace ortlite::cpu {

const Bfloat16Routines* Bfloat16RoutinesFor([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  if (isa != Isa::kAvx512 || !__builtin_cpu_supports("avx512bf16")) return nullptr;
  static const Bfloat16Routines routines = N_AVX3::MakeRoutines(RoutinesFor(isa));
  return &routines;
#elif defined(__aarch64__) && defined(__linux__)
  if (isa != Isa::kNeon || (getauxval(AT_HWCAP2) & HWCAP2_BF16) == 0) return nullptr;
  static const Bfloat16Routines routines = HWY_STATIC_DISPATCH(MakeRoutines)(RoutinesFor(isa));
  return &routines;
#else
  return nullptr;
#endif
}

}  // namespace ortlite::cpu
#endif
