// What a custom operator may ask during a run.
#include <utility>

#include "bindings/onnxruntime/allocators.h"
#include "bindings/onnxruntime/kernel.h"
#include "core/tensor/shape.h"
#include "runtime/plugin.h"

namespace ortlite::onnxruntime {
namespace {

OrtAllocator& HostAllocator(const OrtMemoryInfo& memory) {
  if (memory.device != DeviceType::kCpu) Unsupported("custom operators run on the CPU, and have only its memory");
  return DefaultAllocator();
}

}  // namespace

void KernelContext_GetInputCount(const OrtKernelContext& context, size_t& count) { count = context.inputs.size(); }
void KernelContext_GetOutputCount(const OrtKernelContext& context, size_t& count) { count = context.outputs.size(); }

// An optional input or output may also be absent by lying past the node's last.
void KernelContext_GetInput(const OrtKernelContext& context, size_t index, const OrtValue*& value) {
  const bool is_present = index < context.inputs.size() && context.inputs[index].value.kind() == ValueKind::kTensor;
  value = is_present ? &context.inputs[index] : nullptr;
}

void KernelContext_GetOutput(OrtKernelContext& context, size_t index, const int64_t* shape, size_t rank,
                             OrtValue*& value) {
  Shape sizes = ShapeOf(shape, rank);
  if (index >= context.outputs.size() || context.info.node->output_names[index].empty()) {
    value = nullptr;
    return;
  }
  Value& output = context.outputs[index].value;
  if (output.kind() == ValueKind::kNone) {
    if (context.output_types[index] == DType::kUndefined) {
      Invalid("neither the operator nor the model tells the type of output {}", index);
    }
    output = Tensor(context.output_types[index], std::move(sizes));
  } else if (output.tensor().shape() != sizes) {
    Invalid("output {} has the shape {} already, and not {}", index, ToString(output.tensor().shape()),
            ToString(sizes));
  }
  value = &context.outputs[index];
}

void KernelContext_GetLogger(const OrtKernelContext& context, const OrtLogger*& logger) {
  logger = &context.info.setting->logger;
}

void KernelContext_GetAllocator(const OrtKernelContext& /*context*/, const OrtMemoryInfo& memory,
                                OrtAllocator*& allocator) {
  allocator = &HostAllocator(memory);
}

void KernelContext_GetScratchBuffer(const OrtKernelContext& /*context*/, const OrtMemoryInfo& memory, size_t bytes,
                                    void*& data) {
  data = AllocateOnHost(HostAllocator(memory), bytes);
}

void KernelContext_ParallelFor(const OrtKernelContext& /*context*/, ItemFunction function, size_t count,
                               size_t /*batches*/, void* argument) {
  if (function == nullptr) Invalid("the function is NULL");
  for (size_t item = 0; item < count; ++item) function(argument, item);
}

// The CPU has neither.
void KernelContext_GetGPUComputeStream(const OrtKernelContext& /*context*/, void*& stream) { stream = nullptr; }

void KernelContext_GetResource(const OrtKernelContext& /*context*/, int /*version*/, int /*id*/, void*& resource) {
  resource = nullptr;
}

}  // namespace ortlite::onnxruntime
