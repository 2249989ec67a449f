// Kernels that move elements of 1, 2, 4, 8 or 16 bytes without looking at them.
#pragma once

#include <cstdint>

#include "backends/cuda/device.h"
#include "backends/cuda/kernels/nest.h"

namespace ortlite::cuda {

enum class Border : uint8_t { kFill, kReflect, kEdge, kWrap };

// Every strided copy, and Pad in every mode.
struct MoveArguments {
  // Axes of size 1 are left out, so no tensor that fits into memory has more.
  static constexpr int kMostAxes = 40;

  // The output's [before, before + kept) show the input.
  struct Axis {
    Divider size;
    int64_t before = 0;
    int64_t kept = 1;
    int64_t from_stride = 0;
    int64_t to_stride = 0;
  };

  const void* from = nullptr;
  void* to = nullptr;
  int element_bytes = 0;
  Border border = Border::kFill;
  uint4 fill = {};                      // An element, repeated.
  const void* computed_fill = nullptr;  // Takes its place.
  int64_t count = 1;
  int rank = 0;
  Axis axes[kMostAxes];  // Innermost first.
};
cudaError_t Enqueue(const MoveArguments& arguments, cudaStream_t stream);

// A copy of 4-byte elements between matrices, in which the input's rows are consecutive and the output's columns.
struct TransposeArguments {
  static constexpr int kTile = 32;
  enum { kFrom, kTo, kRow, kColumn, kArrays };

  const uint32_t* from = nullptr;
  uint32_t* to = nullptr;
  Nest<kArrays> tiles;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t from_column_stride = 0;
  int64_t to_row_stride = 0;
};
cudaError_t Enqueue(const TransposeArguments& arguments, cudaStream_t stream);

// Gather and GatherElements.
struct GatherArguments {
  enum { kData, kIndices, kOutput, kArrays };

  const void* data = nullptr;
  const void* indices = nullptr;
  void* output = nullptr;
  FaultTarget fault;
  int element_bytes = 0;
  int index_bytes = 0;
  Nest<kArrays> outputs;  // With index 0 on the gathered axis of the data.
  int axis = 0;
  int64_t axis_size = 0;
  int64_t axis_stride = 0;
};
cudaError_t Enqueue(const GatherArguments& arguments, cudaStream_t stream);

}  // namespace ortlite::cuda
