// The processor's floating-point mode, which belongs to each thread.
#pragma once

#include <array>
#include <cfenv>
#include <cstdint>

namespace ortlite {

// While it lives, the thread rounds to nearest, keeps denormals and traps on nothing. Afterwards it has the mode and
// the exception flags that it had before.
class StandardFloatMode {
 public:
  StandardFloatMode();
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;
  ~StandardFloatMode();

 private:
#if defined(_WIN32)
  std::array<uint32_t, 7> saved_x87_{};
  uint64_t saved_control_ = 0;
#else
  std::fenv_t saved_{};
#endif
};

// Whether the thread takes denormal operands and results as zero, which some processors compute a hundred times
// faster. Only x86-64 and AArch64 can. Set it under a StandardFloatMode.
bool FlushesDenormals();
void FlushDenormals(bool flush);

}  // namespace ortlite
