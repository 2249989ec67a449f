#include "core/system/float_mode.h"

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace ortlite {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kFlushBits = 0x8040;  // FTZ and DAZ.
uint64_t ReadControl() { return _mm_getcsr(); }
void WriteControl(uint64_t control) { _mm_setcsr(static_cast<uint32_t>(control)); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushBits = uint64_t{1} << 24;  // FZ.
uint64_t ReadControl() {
  uint64_t control = 0;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  return control;
}
void WriteControl(uint64_t control) { asm volatile("msr fpcr, %0" : : "r"(control)); }
#else
constexpr uint64_t kFlushBits = 0;
uint64_t ReadControl() { return 0; }
void WriteControl(uint64_t /*control*/) {}
#endif

}  // namespace

#if defined(_WIN32)
// mingw's fesetenv leaves the mode of vector instructions as it is. And threads start with long double cut to 53 bits.
StandardFloatMode::StandardFloatMode() : saved_control_(ReadControl()) {
  constexpr uint64_t kAllTrapsMasked = 0x1F80;
  asm volatile("fnstenv %0; fninit" : "=m"(saved_x87_));
  WriteControl(kAllTrapsMasked);
}

StandardFloatMode::~StandardFloatMode() {
  asm volatile("fldenv %0" : : "m"(saved_x87_));
  WriteControl(saved_control_);
}
#else
StandardFloatMode::StandardFloatMode() {
  std::fegetenv(&saved_);
  std::fesetenv(FE_DFL_ENV);
  FlushDenormals(false);  // Not every C library counts that as part of the environment.
}

StandardFloatMode::~StandardFloatMode() { std::fesetenv(&saved_); }
#endif

bool FlushesDenormals() { return (ReadControl() & kFlushBits) != 0; }

void FlushDenormals(bool flush) {
  const uint64_t control = ReadControl();
  const uint64_t wanted = flush ? control | kFlushBits : control & ~kFlushBits;
  if (wanted != control) WriteControl(wanted);
}

}  // namespace ortlite
