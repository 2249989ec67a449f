// Which of Highway's targets are compiled. Include it before any other Highway header.
#pragma once

#include <hwy/base.h>

#include "backends/cpu/simd/routines.h"

#define HWY_DISABLE_PCLMUL_AES

#if defined(__x86_64__)
#define HWY_COMPILE_ALL_ATTAINABLE
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_EMU128 | HWY_SCALAR))
#define ORTLITE_FOR_ISA(isa, function) \
  ((isa) == Isa::kAvx512 ? N_AVX3::function : (isa) == Isa::kAvx2 ? N_AVX2::function : N_SSE4::function)
#else
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)  // Which -mcpu may turn on.
#define ORTLITE_FOR_ISA(isa, function) (static_cast<void>(isa), HWY_STATIC_DISPATCH(function))
#endif

// Highway always adds a target without vectors, where the reference kernels serve instead.
#if defined(__x86_64__)
#define ORTLITE_TARGET_IS_USED (HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128)
#else
#define ORTLITE_TARGET_IS_USED 1
#endif

// Loops over registers must vanish, or their arrays end up in memory. With sanitizers that would take minutes.
#if HWY_IS_ASAN
#define ORTLITE_UNROLL
#else
#define ORTLITE_UNROLL _Pragma("GCC unroll 32")
#endif
