// Fourier transforms with one in each lane, and the Box-Muller transform.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/signal_f64.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include <hwy/contrib/math/math-inl.h>

#include <numbers>

#include "backends/cpu/simd/signal_f64.h"
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

#if HWY_HAVE_FLOAT64
using Doubles = hn::ScalableTag<double>;
using Reals = hn::Vec<Doubles>;
constexpr int64_t kDoubleLanes = hn::MaxLanes(Doubles());

struct Samples {
  Reals real;
  Reals imaginary;
};

HWY_INLINE Samples LoadSamples(const double* from, int64_t index) {
  from += 2 * kDoubleLanes * index;
  return {hn::LoadU(Doubles(), from), hn::LoadU(Doubles(), from + kDoubleLanes)};
}

HWY_INLINE void StoreSamples(const Samples& samples, double* to, int64_t index) {
  to += 2 * kDoubleLanes * index;
  hn::StoreU(samples.real, Doubles(), to);
  hn::StoreU(samples.imaginary, Doubles(), to + kDoubleLanes);
}

HWY_INLINE Samples Plus(const Samples& a, const Samples& b) {
  return {hn::Add(a.real, b.real), hn::Add(a.imaginary, b.imaginary)};
}

HWY_INLINE Samples Minus(const Samples& a, const Samples& b) {
  return {hn::Sub(a.real, b.real), hn::Sub(a.imaginary, b.imaginary)};
}

// Times roots[index]. The first is 1, and leaves an infinity as it is.
HWY_INLINE Samples Turned(const Samples& a, const std::complex<double>* roots, int64_t index) {
  if (index == 0) return a;
  const Reals cosine = hn::Set(Doubles(), roots[index].real());
  const Reals sine = hn::Set(Doubles(), roots[index].imag());
  return {hn::NegMulAdd(a.imaginary, sine, hn::Mul(a.real, cosine)),
          hn::MulAdd(a.real, sine, hn::Mul(a.imaginary, cosine))};
}

// The butterflies read samples `pitch` apart, and write them pass.stride apart. Frequency k is turned by k * turn.
HWY_INLINE void Butterfly4(const FourierPass& pass, const double* from, int64_t pitch, double* to, int64_t turn) {
  const Samples even_sum = Plus(LoadSamples(from, 0), LoadSamples(from, 2 * pitch));
  const Samples even_difference = Minus(LoadSamples(from, 0), LoadSamples(from, 2 * pitch));
  const Samples odd_sum = Plus(LoadSamples(from, pitch), LoadSamples(from, 3 * pitch));
  const Samples odd_difference = Minus(LoadSamples(from, pitch), LoadSamples(from, 3 * pitch));
  const Samples times_i = {hn::Neg(odd_difference.imaginary), odd_difference.real};
  StoreSamples(Plus(even_sum, odd_sum), to, 0);
  StoreSamples(Turned(Minus(even_difference, times_i), pass.roots, turn), to, pass.stride);
  StoreSamples(Turned(Minus(even_sum, odd_sum), pass.roots, 2 * turn), to, 2 * pass.stride);
  StoreSamples(Turned(Plus(even_difference, times_i), pass.roots, 3 * turn), to, 3 * pass.stride);
}

HWY_INLINE void Butterfly2(const FourierPass& pass, const double* from, int64_t pitch, double* to, int64_t turn) {
  const Samples a = LoadSamples(from, 0);
  const Samples b = LoadSamples(from, pitch);
  StoreSamples(Plus(a, b), to, 0);
  StoreSamples(Turned(Minus(a, b), pass.roots, turn), to, pass.stride);
}

// `pitch` is also the index of the radix's first root.
HWY_INLINE void ButterflyAny(const FourierPass& pass, const double* from, int64_t pitch, double* to, int64_t turn) {
  for (int64_t k = 0; k < pass.radix; ++k) {
    Samples sum = LoadSamples(from, 0);
    for (int64_t j = 1, power = k; j < pass.radix; ++j, power += power + k < pass.radix ? k : k - pass.radix)
      sum = Plus(sum, Turned(LoadSamples(from, j * pitch), pass.roots, power * pitch));
    StoreSamples(Turned(sum, pass.roots, k * turn), to, k * pass.stride);
  }
}

void Pass(const FourierPass& description, const double* from, double* to) {
  const FourierPass pass = description;
  const int64_t pitch = pass.length / pass.radix;
  for (int64_t turn = 0; turn < pitch; turn += pass.stride) {
    for (int64_t q = 0; q < pass.stride; ++q) {
      const double* source = from + 2 * kDoubleLanes * (turn + q);
      double* target = to + 2 * kDoubleLanes * (turn * pass.radix + q);
      if (pass.radix == 4) {
        Butterfly4(pass, source, pitch, target, turn);
      } else if (pass.radix == 2) {
        Butterfly2(pass, source, pitch, target, turn);
      } else {
        ButterflyAny(pass, source, pitch, target, turn);
      }
    }
  }
}

bool BoxMuller(const double* first, const double* second, double offset, double scale, float* output, int64_t count) {
  // Highway's functions are within 4 units of the last place, and this allows for 256.
  constexpr double kError = 0x1p-44;
  const Doubles tag;
  const hn::Rebind<float, Doubles> floats;
  bool certain = true;
  for (int64_t i = 0; i < count; i += kDoubleLanes) {
    const Reals logarithm = hn::Log(tag, hn::Sub(hn::Set(tag, 1), hn::LoadU(tag, first + i)));
    const Reals radius = hn::Mul(hn::Set(tag, scale), hn::Sqrt(hn::Mul(hn::Set(tag, -2), logarithm)));
    const Reals cosine = hn::Cos(tag, hn::Mul(hn::Set(tag, 2 * std::numbers::pi), hn::LoadU(tag, second + i)));
    const Reals value = hn::MulAdd(radius, cosine, hn::Set(tag, offset));
    const Reals error = hn::Mul(hn::Add(hn::Abs(radius), hn::Set(tag, std::abs(offset))), hn::Set(tag, kError));
    const auto low = hn::DemoteTo(floats, hn::Sub(value, error));
    const auto same = hn::Eq(low, hn::DemoteTo(floats, hn::Add(value, error)));
    certain &= hn::AllTrue(floats, same);
    hn::StoreU(hn::IfThenElse(same, low, hn::NaN(floats)), floats, output + i);
  }
  return !certain;
}

constexpr SignalRoutines kRoutines = {kDoubleLanes, Pass, BoxMuller};
#else
constexpr SignalRoutines kRoutines;
#endif

const SignalRoutines& Table() { return kRoutines; }

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
namespace ortlite::cpu {

const SignalRoutines& SignalRoutinesFor(Isa isa) { return ORTLITE_FOR_ISA(isa, Table)(); }

}  // namespace ortlite::cpu
#endif
