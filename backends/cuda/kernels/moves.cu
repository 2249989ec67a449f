#include "backends/cuda/kernels/moves.h"
#include "backends/cuda/kernels/nest.cuh"

namespace ortlite::cuda {
namespace {

// The element of `kept` that a position outside of them shows.
__device__ __forceinline__ int64_t BorderSource(Border border, int64_t at, int64_t kept) {
  if (border == Border::kEdge || kept == 1) return at < 0 ? 0 : kept - 1;
  const int64_t period = border == Border::kWrap ? kept : 2 * kept - 2;
  int64_t phase = at % period;
  if (phase < 0) phase += period;
  return phase < kept ? phase : period - phase;
}

template <typename Element>
__device__ __forceinline__ Element FirstBytes(const uint4& bytes) {
  if constexpr (sizeof(Element) == 16) {
    return bytes;
  } else {
    return static_cast<Element>(uint64_t{bytes.y} << 32 | bytes.x);
  }
}

template <typename Element>
__global__ void __launch_bounds__(kItemThreads) Move(const MoveArguments arguments) {
  const Element fill = arguments.computed_fill != nullptr ? *static_cast<const Element*>(arguments.computed_fill)
                                                          : FirstBytes<Element>(arguments.fill);
  for (int64_t item = FirstItem(); item < arguments.count; item += ItemStep()) {
    int64_t rest = item;
    int64_t from = 0;
    int64_t to = 0;
    bool filled = false;
#pragma unroll 1
    for (int index = 0; index < arguments.rank; ++index) {
      const MoveArguments::Axis& axis = arguments.axes[index];
      const int64_t position = Peel(axis.size, rest);
      int64_t at = position - axis.before;
      if (at < 0 || at >= axis.kept) {
        filled = arguments.border == Border::kFill;
        at = filled ? 0 : BorderSource(arguments.border, at, axis.kept);
      }
      from += at * axis.from_stride;
      to += position * axis.to_stride;
    }
    static_cast<Element*>(arguments.to)[to] = filled ? fill : static_cast<const Element*>(arguments.from)[from];
  }
}

constexpr int kTile = TransposeArguments::kTile;
constexpr int kTilePitch = kTile + 1;  // A column then spreads over all banks.

__global__ void __launch_bounds__(kItemThreads) Transpose(const TransposeArguments arguments) {
  auto* tile = reinterpret_cast<uint32_t*>(SharedMemory());
  const int lane = threadIdx.x % kTile;
  for (int64_t index = blockIdx.x; index < arguments.tiles.count; index += gridDim.x) {
    const auto at = Locate(arguments.tiles, index);
    const int64_t rows = arguments.rows - at.of[TransposeArguments::kRow];
    const int64_t columns = arguments.columns - at.of[TransposeArguments::kColumn];
    const uint32_t* from = arguments.from + at.of[TransposeArguments::kFrom];
    uint32_t* to = arguments.to + at.of[TransposeArguments::kTo];
#pragma unroll
    for (int first = 0; first < kTile; first += kItemThreads / kTile) {
      const int column = first + threadIdx.x / kTile;
      if (lane >= rows || column >= columns) continue;
      tile[column * kTilePitch + lane] = from[column * arguments.from_column_stride + lane];
    }
    __syncthreads();
#pragma unroll
    for (int first = 0; first < kTile; first += kItemThreads / kTile) {
      const int row = first + threadIdx.x / kTile;
      if (row < rows && lane < columns) to[row * arguments.to_row_stride + lane] = tile[lane * kTilePitch + row];
    }
    __syncthreads();
  }
}

template <typename Element>
__global__ void __launch_bounds__(kItemThreads) Gather(const GatherArguments arguments) {
  const int64_t size = arguments.axis_size;
  for (int64_t item = FirstItem(); item < arguments.outputs.count; item += ItemStep()) {
    const auto at = Locate(arguments.outputs, item);
    const int64_t place = at.of[GatherArguments::kIndices];
    const int64_t index = arguments.index_bytes == 8 ? static_cast<const int64_t*>(arguments.indices)[place]
                                                     : static_cast<const int32_t*>(arguments.indices)[place];
    Element element = {};
    if (index < -size || index >= size) {
      Raise(arguments.fault, Fault::kIndex, index, size, arguments.axis);
    } else {
      const int64_t offset = at.of[GatherArguments::kData] + (index < 0 ? index + size : index) * arguments.axis_stride;
      element = static_cast<const Element*>(arguments.data)[offset];
    }
    static_cast<Element*>(arguments.output)[at.of[GatherArguments::kOutput]] = element;
  }
}

// Calls `launch` with a value of a type that has this size.
template <typename Launcher>
cudaError_t ForElementOf(int bytes, Launcher launch) {
  if (bytes == 1) return launch(uint8_t{});
  if (bytes == 2) return launch(uint16_t{});
  if (bytes == 4) return launch(uint32_t{});
  if (bytes == 8) return launch(uint64_t{});
  return launch(uint4{});
}

}  // namespace

cudaError_t Enqueue(const MoveArguments& arguments, cudaStream_t stream) {
  return ForElementOf(arguments.element_bytes, [&](auto element) {
    return LaunchItems(Move<decltype(element)>, arguments.count, stream, arguments);
  });
}

cudaError_t Enqueue(const TransposeArguments& arguments, cudaStream_t stream) {
  return LaunchItems(Transpose, arguments.tiles.count * kItemThreads, stream, arguments, kItemThreads,
                     kTile * kTilePitch * sizeof(uint32_t));
}

cudaError_t Enqueue(const GatherArguments& arguments, cudaStream_t stream) {
  return ForElementOf(arguments.element_bytes, [&](auto element) {
    return LaunchItems(Gather<decltype(element)>, arguments.outputs.count, stream, arguments);
  });
}

}  // namespace ortlite::cuda
