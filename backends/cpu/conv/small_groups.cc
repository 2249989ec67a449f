#include "backends/cpu/conv/small_groups.h"

#include <algorithm>
#include <bit>

namespace ortlite::cpu {
namespace {

int64_t GroupsPerVector(const Routines& simd, const ConvProblem& problem) {
  return simd.lanes / std::max(problem.inputs, problem.outputs);
}

bool IsSquare(const ConvProblem& problem) {
  return problem.inputs == problem.outputs && std::has_single_bit(static_cast<uint64_t>(problem.inputs));
}

}  // namespace

// Spreading costs a shuffle for each product, which only several groups repay.
bool HasSmallGroups(const Routines& simd, const ConvProblem& problem) {
  return problem.groups > 1 && !problem.IsDepthwise() && GroupsPerVector(simd, problem) >= (IsSquare(problem) ? 1 : 2);
}

int64_t SmallGroupsFloats(const Routines& simd, const ConvProblem& problem) {
  const int64_t vectors = CeilDiv(problem.groups, GroupsPerVector(simd, problem));
  return CheckedMultiply(vectors * simd.lanes, problem.Taps() * problem.inputs);
}

void PackSmallGroups(const Routines& simd, const ConvProblem& problem, const float* weights, float* packed) {
  const WeightLayout& layout = problem.weight_layout;
  const int64_t together = GroupsPerVector(simd, problem);
  const bool square = IsSquare(problem);
  for (int64_t first = 0; first < problem.groups; first += together) {
    const int64_t end = std::min(first + together, problem.groups);
    for (const int64_t tap : layout.tap_offsets) {
      for (int64_t step = 0; step < problem.inputs; ++step, packed += simd.lanes) {
        float* lane = packed;
        for (int64_t group = first; group < end; ++group) {
          for (int64_t index = 0; index < problem.outputs; ++index) {
            const int64_t input = square ? index : step;
            const int64_t output = square ? index ^ step : index;
            *lane++ = weights[group * layout.group_stride + output * layout.output_stride +
                              input * layout.input_stride + tap];
          }
        }
        std::fill(lane, packed + simd.lanes, 0.0F);
      }
    }
  }
}

void MultiplySmallGroups(const Routines& simd, const ConvProblem& problem, const Product& product) {
  if (IsSquare(problem)) return simd.multiply_square_groups(product);
  simd.multiply_spread_groups(product, problem.outputs);
}

}  // namespace ortlite::cpu
