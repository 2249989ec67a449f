// Catches kernels that touch memory which is not theirs, although it lies inside the arena.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace ortlite {

// While it lives, AddressSanitizer reports any access to the region. It does nothing in other builds.
class PoisonedRegion {
 public:
  PoisonedRegion(std::byte* begin, int64_t bytes);
  PoisonedRegion(const PoisonedRegion&) = delete;
  PoisonedRegion& operator=(const PoisonedRegion&) = delete;
  ~PoisonedRegion();

  // Whether this is a build with AddressSanitizer.
  static bool Enabled();

 private:
  std::byte* begin_;
  int64_t bytes_;
};

// The parts of poisoned regions that one step may use, with guard bytes around each.
class StepMemory {
 public:
  explicit StepMemory(int64_t guard_bytes) : guard_bytes_(guard_bytes) {}

  // With `fill`, the part starts out as NaNs, so that reading it before writing it shows.
  void Open(std::byte* begin, int64_t bytes, bool fill);

  // Poisons the parts again. Returns whether all guard bytes are intact.
  bool Close();

 private:
  int64_t guard_bytes_;
  std::vector<std::pair<std::byte*, int64_t>> parts_;
};

}  // namespace ortlite
