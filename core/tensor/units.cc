#include "core/tensor/units.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

namespace ortlite {
namespace {

struct LongCopy {
  void operator()(const std::byte* from, std::byte* to) const { std::memcpy(to, from, bytes); }

  int64_t bytes;
};

template <int64_t kBytes>
struct ExactCopy {
  void operator()(const std::byte* from, std::byte* to) const { std::memcpy(to, from, kBytes); }

  int64_t bytes = kBytes;
};

// From kBytes to twice as many, as two copies that may overlap.
template <int64_t kBytes>
struct PairedCopy {
  void operator()(const std::byte* from, std::byte* to) const {
    std::memcpy(to, from, kBytes);
    std::memcpy(to + bytes - kBytes, from + bytes - kBytes, kBytes);
  }

  int64_t bytes;
};

// Calls loop(copy, arguments...) with a copy whose instructions are chosen here, and not for each unit. The arguments
// go by value, since a store of bytes could change anything that a lambda captures.
template <typename Loop, typename... Arguments>
void WithCopyOf(int64_t bytes, Loop loop, Arguments... arguments) {
  if (bytes == 0) return;
  if (bytes == 1) return loop(ExactCopy<1>(), arguments...);
  if (bytes == 2) return loop(ExactCopy<2>(), arguments...);
  if (bytes == 3) return loop(ExactCopy<3>(), arguments...);
  if (bytes == 4) return loop(ExactCopy<4>(), arguments...);
  if (bytes < 8) return loop(PairedCopy<4>{bytes}, arguments...);
  if (bytes == 8) return loop(ExactCopy<8>(), arguments...);
  if (bytes < 16) return loop(PairedCopy<8>{bytes}, arguments...);
  if (bytes == 16) return loop(ExactCopy<16>(), arguments...);
  if (bytes <= 32) return loop(PairedCopy<16>{bytes}, arguments...);
  if (bytes <= 64) return loop(PairedCopy<32>{bytes}, arguments...);
  loop(LongCopy{bytes}, arguments...);
}

// The processor cannot foresee where a long unit starts, and only follows it after its first few lines.
template <typename Copy>
void PrefetchAhead(Copy copy, const std::byte* array, std::span<const int64_t> offsets, size_t index,
                   int64_t element_bytes) {
  constexpr size_t kUnitsAhead = 4;
  constexpr int64_t kLineBytes = 64;
  if constexpr (std::is_same_v<Copy, LongCopy>) {
    if (index + kUnitsAhead >= offsets.size()) return;
    for (int64_t byte = 0; byte < std::min(copy.bytes, 8 * kLineBytes); byte += kLineBytes)
      __builtin_prefetch(array + offsets[index + kUnitsAhead] * element_bytes + byte);
  }
}

constexpr auto kGather = [](auto copy, const std::byte* from, std::span<const int64_t> offsets, int64_t element_bytes,
                            std::byte* to) {
  const size_t count = offsets.size();
#pragma GCC unroll 2
  for (size_t index = 0; index < count; ++index, to += copy.bytes) {
    PrefetchAhead(copy, from, offsets, index, element_bytes);
    copy(from + offsets[index] * element_bytes, to);
  }
};

constexpr auto kScatter = [](auto copy, const std::byte* from, int64_t from_step, std::span<const int64_t> offsets,
                             int64_t element_bytes, std::byte* to) {
  for (int64_t index = 0; index < std::ssize(offsets); ++index) {
    PrefetchAhead(copy, to, offsets, index, element_bytes);
    copy(from + index * from_step, to + offsets[index] * element_bytes);
  }
};

constexpr auto kStep = [](auto copy, const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step,
                          int64_t count) {
#pragma GCC unroll 2
  for (int64_t index = 0; index < count; ++index) copy(from + index * from_step, to + index * to_step);
};

}  // namespace

void GatherUnits(const std::byte* from, std::span<const int64_t> offsets, int64_t element_bytes, int64_t unit_bytes,
                 std::byte* to) {
  WithCopyOf(unit_bytes, kGather, from, offsets, element_bytes, to);
}

void ScatterUnits(const std::byte* from, int64_t from_step, std::span<const int64_t> offsets, int64_t element_bytes,
                  int64_t unit_bytes, std::byte* to) {
  WithCopyOf(unit_bytes, kScatter, from, from_step, offsets, element_bytes, to);
}

void CopyUnits(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step, int64_t count,
               int64_t unit_bytes) {
  WithCopyOf(unit_bytes, kStep, from, from_step, to, to_step, count);
}

}  // namespace ortlite
