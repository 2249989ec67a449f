#include "runtime/memory_checks.h"

#include <algorithm>
#include <cstring>

#include "core/system/sanitizers.h"

#ifdef ORTLITE_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#endif

namespace ortlite {
namespace {

constexpr std::byte kGuardByte{0xfe};

#ifdef ORTLITE_ADDRESS_SANITIZER
constexpr bool kAddressSanitizer = true;
void Poison(std::byte* begin, int64_t bytes) { __asan_poison_memory_region(begin, bytes); }
void Unpoison(std::byte* begin, int64_t bytes) { __asan_unpoison_memory_region(begin, bytes); }
#else
constexpr bool kAddressSanitizer = false;
void Poison(std::byte* /*begin*/, int64_t /*bytes*/) {}
void Unpoison(std::byte* /*begin*/, int64_t /*bytes*/) {}
#endif

}  // namespace

PoisonedRegion::PoisonedRegion(std::byte* begin, int64_t bytes) : begin_(begin), bytes_(bytes) { Poison(begin, bytes); }

PoisonedRegion::~PoisonedRegion() { Unpoison(begin_, bytes_); }

bool PoisonedRegion::Enabled() { return kAddressSanitizer; }

void StepMemory::Open(std::byte* begin, int64_t bytes, bool fill) {
  Unpoison(begin, bytes);
  if (fill && guard_bytes_ > 0) std::memset(begin, 0xff, bytes);
  for (std::byte* guard : {begin - guard_bytes_, begin + bytes}) {
    Unpoison(guard, guard_bytes_);
    std::fill_n(guard, guard_bytes_, kGuardByte);
    Poison(guard, guard_bytes_);
  }
  parts_.emplace_back(begin, bytes);
}

bool StepMemory::Close() {
  bool intact = true;
  for (const auto& [begin, bytes] : parts_) {
    for (std::byte* guard : {begin - guard_bytes_, begin + bytes}) {
      Unpoison(guard, guard_bytes_);
      intact = intact && std::count(guard, guard + guard_bytes_, kGuardByte) == guard_bytes_;
    }
    Poison(begin - guard_bytes_, bytes + 2 * guard_bytes_);
  }
  parts_.clear();
  return intact;
}

}  // namespace ortlite
