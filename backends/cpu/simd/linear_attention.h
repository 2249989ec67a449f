// The vector routine for one token of one head of ops/transformer/linear_attention.h.
#pragma once

#include <cstdint>

#include "backends/cpu/simd/routines.h"

namespace ortlite::cpu {

struct StateStep {
  const float* past = nullptr;  // [rows, columns]
  float* present = nullptr;     // It may be `past`.
  int64_t rows = 0;
  int64_t columns = 0;
  const float* decays = nullptr;   // [rows]: the factors, and not their logarithms.
  const float* key = nullptr;      // [rows]
  const float* value = nullptr;    // [columns]
  const float* beta = nullptr;     // Optional.
  const float* queries = nullptr;  // [readers, rows]
  float* results = nullptr;        // [readers, columns]
  int64_t readers = 1;
  float scale = 1;
};

using AdvanceState = void(const StateStep& step);

AdvanceState* AdvanceStateFor(Isa isa);

}  // namespace ortlite::cpu
