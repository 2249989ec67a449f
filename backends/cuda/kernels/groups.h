// Kernels that combine the members of each group of elements: reductions, norms, softmax and running sums. Sums are in
// double or int64, and their order is fixed.
#pragma once

#include <cstdint>

#include "backends/cuda/device.h"
#include "backends/cuda/kernels/activation.h"
#include "backends/cuda/kernels/nest.h"
#include "ortlite/dtype.h"

namespace ortlite::cuda {

// How the threads of a block share groups.
struct Grouping {
  static constexpr int kThreads = 256;
  enum { kInput, kOutput, kResidual, kChannel, kArrays };

  Nest<kArrays> groups;
  Nest<kArrays> members;
  int lanes = 1;                // Threads for each group, a power of two.
  bool lanes_adjacent = false;  // Whether neighbouring threads take neighbouring members, or else groups.

  // Few, large groups are shared between blocks too. A first launch leaves two 8-byte words for each share and group.
  int shares = 1;
  int64_t members_per_share = 0;
  void* partial = nullptr;
};

struct ReduceArguments {
  enum class Term : uint8_t { kValue, kMagnitude, kSquare };
  enum class Combination : uint8_t { kSum, kProduct, kMax, kMin };
  enum class Result : uint8_t { kTotal, kMean, kRoot, kLogarithm };

  const void* input = nullptr;
  void* output = nullptr;
  DType type = DType::kFloat32;  // Or an integer type, whose result is a total or a mean.
  Grouping grouping;
  Term term = Term::kValue;
  Combination combination = Combination::kSum;
  Result result = Result::kTotal;
};
cudaError_t Enqueue(const ReduceArguments& arguments, cudaStream_t stream);

struct NormArguments {
  const float* input = nullptr;
  float* output = nullptr;
  Grouping grouping;
  bool centred = true;
  float epsilon = 0;
  DeviceEpilogue epilogue;
};
cudaError_t Enqueue(const NormArguments& arguments, cudaStream_t stream);

struct SoftmaxArguments {
  const float* input = nullptr;
  float* output = nullptr;
  Grouping grouping;  // Of one share.
  bool logarithm = false;
};
cudaError_t Enqueue(const SoftmaxArguments& arguments, cudaStream_t stream);

// CumSum and CumProd, with one thread for each group.
struct ScanArguments {
  const void* input = nullptr;
  void* output = nullptr;
  DType type = DType::kFloat32;
  Grouping grouping;
  bool product = false;
  bool exclusive = false;
  bool reverse = false;
};
cudaError_t Enqueue(const ScanArguments& arguments, cudaStream_t stream);

}  // namespace ortlite::cuda
