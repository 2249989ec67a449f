#include "backends/cpu/gemm/narrowing.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "backends/cpu/simd/gemm_streamed.h"
#include "backends/cpu/simd/narrow_float16.h"

namespace ortlite::cpu {

std::optional<DType> NarrowTypeOf(Isa isa, std::span<const float> sample) {
  if (std::ranges::count(sample, 0.0F) > std::ssize(sample) * 7 / 8) return std::nullopt;
  std::vector<uint16_t> narrow(sample.size());
  for (const DType dtype : {DType::kBfloat16, DType::kFloat16}) {
    const bool fast = dtype == DType::kBfloat16 || NarrowFloat16For(isa) != nullptr;
    if (fast && NarrowExactly(isa, dtype, sample, narrow.data())) return dtype;
  }
  return std::nullopt;
}

bool NarrowExactly(Isa isa, DType dtype, std::span<const float> from, uint16_t* to) {
  constexpr int64_t kPiece = 1024;
  const StreamedRoutines& routines = StreamedRoutinesFor(isa, dtype);
  const auto narrow = dtype == DType::kBfloat16 ? routines.truncate : NarrowFloat16For(isa);
  // The routines read and write whole vectors.
  std::array<uint16_t, kPiece> halves{};
  std::array<float, kPiece> widened;
  for (int64_t first = 0; first < std::ssize(from); first += kPiece) {
    const int64_t count = std::min<int64_t>(kPiece, std::ssize(from) - first);
    narrow(&from[first], halves.data(), count);
    routines.widen(halves.data(), widened.data(), count);
    if (std::memcmp(static_cast<const void*>(widened.data()), &from[first], count * sizeof(float)) != 0) return false;
    std::copy_n(halves.data(), count, to + first);
  }
  return true;
}

}  // namespace ortlite::cpu
