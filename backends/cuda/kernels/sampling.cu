#include <cfloat>

#include "backends/cuda/kernels/activation.cuh"
#include "backends/cuda/kernels/nest.cuh"
#include "backends/cuda/kernels/sampling.h"

namespace ortlite::cuda {
namespace {

// Total is float for a maximum and double for a sum.
template <typename Total>
__global__ void __launch_bounds__(kItemThreads) Pool(const PoolArguments arguments) {
  constexpr bool kMaximum = sizeof(Total) == sizeof(float);
  const Sampling& sampling = arguments.sampling;
  for (int64_t item = FirstItem(); item < sampling.outputs.count; item += ItemStep()) {
    const auto at = Locate(sampling.outputs, item);
    PoolArguments::Span spans[kSampledAxes];
#pragma unroll
    for (int axis = 0; axis < kSampledAxes; ++axis) {
      spans[axis] = arguments.spans[axis][at.of[Sampling::kFirstIndex + axis]];
    }
    const auto offset = [&](int axis, int tap) {
      return (spans[axis].first + tap * spans[axis].step) * sampling.input_strides[axis];
    };
    const bool empty = spans[0].count == 0 || spans[1].count == 0 || spans[2].count == 0;
    const Total start = kMaximum ? (empty ? -FLT_MAX : -INFINITY) : 0;
    Total totals[4] = {start, start, start, start};
    float values[4];
    for (int tap0 = 0; tap0 < spans[0].count; ++tap0) {
      for (int tap1 = 0; tap1 < spans[1].count; ++tap1) {
        const float* line = sampling.input + at.of[Sampling::kInput] + offset(0, tap0) + offset(1, tap1);
        for (int tap2 = 0; tap2 < spans[2].count; ++tap2) {
          LoadQuad(line + offset(2, tap2), 1, sampling.quads, values);
#pragma unroll
          for (int i = 0; i < 4; ++i)
            totals[i] = kMaximum ? Larger<Total>(totals[i], values[i]) : totals[i] + values[i];
        }
      }
    }
    // In double, the product with a reciprocal rounds to the quotient wherever float32 holds that.
    const Total share =
        !arguments.divides || empty ? 1 : 1 / (Total{1} * spans[0].counted * spans[1].counted * spans[2].counted);
#pragma unroll
    for (int i = 0; i < 4; ++i) values[i] = static_cast<float>(totals[i] * share);
    StoreQuad(values, 1, sampling.quads, sampling.output + at.of[Sampling::kOutput]);
  }
}

__global__ void __launch_bounds__(kItemThreads) Resize(const ResizeArguments arguments) {
  const Sampling& sampling = arguments.sampling;
  for (int64_t item = FirstItem(); item < sampling.outputs.count; item += ItemStep()) {
    const auto at = Locate(sampling.outputs, item);
    // Calls visit(offset, weight). A tap of weight 0 is skipped, lest an infinity become NaN.
    const auto for_each_tap = [&](int axis, auto visit) {
      const int count = arguments.tap_counts[axis];
      const ResizeArguments::Tap* taps = arguments.taps[axis] + at.of[Sampling::kFirstIndex + axis] * count;
#pragma unroll 1
      for (int index = 0; index < count; ++index) {
        const ResizeArguments::Tap tap = taps[index];
        if (tap.weight != 0) visit(tap.source * sampling.input_strides[axis], tap.weight);
      }
    };
    float sums[4] = {-0.0F, -0.0F, -0.0F, -0.0F};
    for_each_tap(0, [&](int64_t offset0, float weight0) {
      for_each_tap(1, [&](int64_t offset1, float weight1) {
        for_each_tap(2, [&](int64_t offset2, float weight2) {
          float values[4];
          LoadQuad(sampling.input + at.of[Sampling::kInput] + offset0 + offset1 + offset2, 1, sampling.quads, values);
#pragma unroll
          for (int i = 0; i < 4; ++i) sums[i] += weight0 * weight1 * weight2 * values[i];
        });
      });
    });
    StoreQuad(sums, 1, sampling.quads, sampling.output + at.of[Sampling::kOutput]);
  }
}

}  // namespace

cudaError_t Enqueue(const PoolArguments& arguments, cudaStream_t stream) {
  return LaunchItems(arguments.maximum ? Pool<float> : Pool<double>, arguments.sampling.outputs.count, stream,
                     arguments);
}

cudaError_t Enqueue(const ResizeArguments& arguments, cudaStream_t stream) {
  return LaunchItems(Resize, arguments.sampling.outputs.count, stream, arguments);
}

}  // namespace ortlite::cuda
