#include "backends/cuda/kernels/activation.cuh"
#include "backends/cuda/kernels/elementwise.h"
#include "backends/cuda/kernels/nest.cuh"
#include "backends/cuda/kernels/numbers.cuh"

namespace ortlite::cuda {
namespace {

constexpr int kProgramThreads = 128;  // The most slots then fill the 48 KiB that every GPU grants.

__global__ void __launch_bounds__(kProgramThreads) Program(const ProgramArguments arguments) {
  const auto slot = [](int index) {
    return reinterpret_cast<float*>(SharedMemory()) + 4 * (index * kProgramThreads + threadIdx.x);
  };
  for (int64_t item = FirstItem(); item < arguments.quads; item += ItemStep()) {
    int64_t rest = item;
    int64_t at[kMostAxes] = {};
#pragma unroll
    for (int axis = 0; axis < kMostAxes; ++axis) {
      if (axis >= arguments.rank) break;
      at[axis] = Peel(arguments.sizes[axis], rest);
    }
    at[0] *= 4;
    const int count = static_cast<int>(Least<int64_t>(arguments.innermost_size - at[0], 4));
    const auto offset_in = [&](const ProgramArguments::Array& array) {
      int64_t offset = 0;
#pragma unroll
      for (int axis = 0; axis < kMostAxes; ++axis) {
        if (axis >= arguments.rank) break;
        offset += at[axis] * array.strides[axis];
      }
      return offset;
    };

    for (int index = 0; index < arguments.input_count; ++index) {
      const ProgramArguments::Array& input = arguments.inputs[index];
      const int64_t offset = offset_in(input);
      if (input.whole_quads && count == 4) {
        CopyAsync<16>(slot(index), static_cast<const float*>(input.data) + offset, true);
        continue;
      }
      float values[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int64_t place = offset + Least(i, count - 1) * input.strides[0];
        values[i] = input.is_bool ? static_cast<float>(ElementAt<uint8_t>(input.data, place) != 0)
                                  : ElementAt<float>(input.data, place);
      }
      StoreQuad(values, 4, true, slot(index));
    }
    CommitCopies();
    WaitForCopies<0>();

    float operands[3][4] = {};
    for (int index = 0; index < arguments.step_count; ++index) {
      const Step& step = arguments.steps[index];
#pragma unroll
      for (int side = 0; side < 3; ++side) {
#pragma unroll
        for (int i = 0; i < 4; ++i) operands[side][i] = step.constants[side];
        if (step.sources[side] != Step::kConstant) LoadQuad(slot(step.sources[side]), 4, true, operands[side]);
      }
      Apply<true>(step, operands[0], operands[1], operands[2]);
      StoreQuad(operands[0], 4, true, slot(arguments.input_count + index));
    }

    const ProgramArguments::Array& output = arguments.output;
    const int64_t offset = offset_in(output);
    if (output.whole_quads && count == 4) {
      StoreQuad(operands[0], 4, true, static_cast<float*>(output.data) + offset);
      continue;
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (i >= count) break;
      const int64_t place = offset + i * output.strides[0];
      output.is_bool ? SetElement<uint8_t>(output.data, place, operands[0][i] != 0)
                     : SetElement<float>(output.data, place, operands[0][i]);
    }
  }
}

__device__ __forceinline__ int64_t Evaluate(Function function, int64_t x, int64_t y, int64_t z, FaultTarget fault) {
  // clang-format off
  switch (function) {
    case Function::kAbs: return x < 0 ? Negated(x) : x;
    case Function::kNeg: return Negated(x);
    case Function::kRelu: return x < 0 ? 0 : x;
    case Function::kNot: return x == 0;
    case Function::kAdd: return Plus(x, y);
    case Function::kSub: return Plus(x, Negated(y));
    case Function::kMul: return Times(x, y);
    case Function::kMax: return Larger(x, y);
    case Function::kMin: return Smaller(x, y);
    case Function::kEqual: return x == y;
    case Function::kLess: return x < y;
    case Function::kLessOrEqual: return x <= y;
    case Function::kGreater: return x > y;
    case Function::kGreaterOrEqual: return x >= y;
    case Function::kAnd: return x != 0 && y != 0;
    case Function::kOr: return x != 0 || y != 0;
    case Function::kWhere: return x != 0 ? y : z;
    default: break;
  }
  // clang-format on
  if (y == 0) Raise(fault, Fault::kDivision, x);
  return y == 0 || y == -1 ? Times(x, y) : x / y;
}

__global__ void __launch_bounds__(kItemThreads) Integers(const TypedArguments arguments) {
  constexpr int kOutput = TypedArguments::kOutput;
  for (int64_t item = FirstItem(); item < arguments.elements.count; item += ItemStep()) {
    const auto at = Locate(arguments.elements, item);
    int64_t x[3] = {};
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      if (i < arguments.input_count) x[i] = LoadInteger(arguments.inputs[i], arguments.types[i], at.of[i]);
    }
    StoreInteger(arguments.output, arguments.types[kOutput], at.of[kOutput],
                 Evaluate(arguments.function, x[0], x[1], x[2], arguments.fault));
  }
}

// Floats saturate into the long integers, and through int64 wrap into the short ones.
__device__ __forceinline__ int64_t Truncated(double value, DType type) {
  if (type == DType::kBool) return value != 0;
  const int64_t lowest = type == DType::kInt32 ? INT32_MIN : (type == DType::kUint32 ? 0 : INT64_MIN);
  const int64_t highest = type == DType::kInt32 ? INT32_MAX : (type == DType::kUint32 ? UINT32_MAX : INT64_MAX);
  if (value != value) return 0;
  if (value <= static_cast<double>(lowest)) return lowest;
  return value >= static_cast<double>(highest) ? highest : static_cast<int64_t>(value);
}

__global__ void __launch_bounds__(kItemThreads) Cast(const TypedArguments arguments) {
  const DType from = arguments.types[0];
  const DType to = arguments.types[TypedArguments::kOutput];
  for (int64_t item = FirstItem(); item < arguments.elements.count; item += ItemStep()) {
    const auto at = Locate(arguments.elements, item);
    const int64_t place = at.of[TypedArguments::kOutput];
    if (IsReal(from)) {
      const double value = LoadReal(arguments.inputs[0], from, at.of[0]);
      IsReal(to) ? StoreReal(arguments.output, to, place, value)
                 : StoreInteger(arguments.output, to, place, Truncated(value, to));
    } else {
      const int64_t value = LoadInteger(arguments.inputs[0], from, at.of[0]);
      // By way of double, a float would be rounded twice.
      const double real = to == DType::kFloat64 ? static_cast<double>(value) : static_cast<float>(value);
      IsReal(to) ? StoreReal(arguments.output, to, place, real) : StoreInteger(arguments.output, to, place, value);
    }
  }
}

}  // namespace

cudaError_t Enqueue(const ProgramArguments& arguments, cudaStream_t stream) {
  const int slots = arguments.input_count + arguments.step_count;
  return LaunchItems(Program, arguments.quads, stream, arguments, kProgramThreads,
                     slots * kProgramThreads * static_cast<int>(sizeof(float4)));
}

cudaError_t Enqueue(const TypedArguments& arguments, cudaStream_t stream) {
  return LaunchItems(arguments.function == Function::kOther ? Cast : Integers, arguments.elements.count, stream,
                     arguments);
}

}  // namespace ortlite::cuda
