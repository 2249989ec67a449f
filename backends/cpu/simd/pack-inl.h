// The compilers' own vectors, for routines that are written once for many types. Highway lacks some of those on some
// targets, such as float64 in WebAssembly and products of 64-bit integers. Included once for each target.
#if defined(ORTLITE_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTLITE_PACK_INL_H
#undef ORTLITE_PACK_INL_H
#else
#define ORTLITE_PACK_INL_H
#endif

#include <type_traits>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {

// The lanes of T that fill a register.
template <typename T>
inline constexpr int64_t kLanesOf = kLanes * int64_t{sizeof(float)} / int64_t{sizeof(T)};

template <typename T, int64_t kCount>
struct PackOf {
  typedef T Type __attribute__((vector_size(kCount * sizeof(T))));  // NOLINT(modernize-use-using): GCC needs this form.
};
template <typename T, int64_t kCount = kLanesOf<T>>
using Pack = typename PackOf<T, kCount>::Type;

// Lanes may be read as another type of their width.
template <typename V>
HWY_INLINE V LoadAs(const void* from) {
  V value;
  std::memcpy(&value, from, sizeof(value));
  return value;
}

template <typename V>
HWY_INLINE void StoreAt(V value, void* to) {
  std::memcpy(to, &value, sizeof(value));
}

// GCC would convert the two halves of a vector apart.
template <typename Wide, typename T>
HWY_INLINE Pack<Wide> LoadAsWide(const T* from) {
#if HWY_HAVE_FLOAT64
  if constexpr (std::is_same_v<T, float> && std::is_same_v<Wide, double>) {
    const hn::ScalableTag<double> doubles;
    return hn::PromoteTo(doubles, hn::LoadU(hn::Rebind<float, decltype(doubles)>(), from)).raw;
  }
#endif
  return __builtin_convertvector((LoadAs<Pack<T, kLanesOf<Wide>>>(from)), Pack<Wide>);
}

template <typename T>
HWY_INLINE Pack<T> Repeated(T value) {
  return value - Pack<T>{};
}

}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
