// The vector routines for planar data, in which the lanes are neighbouring pixels of one channel.
#pragma once

#include <cstdint>
#include <span>

#include "backends/cpu/simd/routines.h"

namespace ortlite::cpu {

// y = activation((x - centre) * scale + bias + addend), with the same numbers for all elements.
struct PlaneEpilogue {
  float centre = 0;
  float scale = 1;
  float bias = -0.0F;  // Which changes no sum.
  RegisterEpilogue::Activation activation = RegisterEpilogue::Activation::kNone;
  float low = 0;
  float high = 0;
  float slope = 0;

  static PlaneEpilogue Of(const RegisterEpilogue& all, int64_t channel) {
    return {0,
            all.scale == nullptr ? 1 : all.scale[channel],
            all.bias == nullptr ? -0.0F : all.bias[channel],
            all.activation,
            all.low,
            all.high,
            all.slopes == nullptr ? 0 : all.slopes[channel]};
  }
};

// A run of results. The addend is optional, and may be the output.
struct PlaneRun {
  float* output = nullptr;
  int64_t count = 0;
  const float* addend = nullptr;
};

// One term of a filter: input[offset + i] * weights[weight] for result i.
struct PlaneTap {
  int32_t offset = 0;
  int32_t weight = 0;
};

struct PlaneRoutines {
  // The epilogue alone. The output may be the input.
  void (*finish)(const float* input, const PlaneRun& run, const PlaneEpilogue& epilogue) = nullptr;

  // The epilogue of the sum over the taps. The input is padded.
  void (*filter)(const float* input, std::span<const PlaneTap> taps, const float* weights, const PlaneRun& run,
                 const PlaneEpilogue& epilogue) = nullptr;
};

const PlaneRoutines& PlaneRoutinesFor(Isa isa);

}  // namespace ortlite::cpu
