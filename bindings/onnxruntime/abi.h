// The types of onnxruntime's C interface, with the numbers and layouts that its clients are compiled for.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ortlite::onnxruntime {

// Clients only point to these.
struct OrtApi;
struct OrtArenaCfg;
struct OrtCompileApi;
struct OrtCUDAProviderOptionsV2;
struct OrtCustomHandleType;
struct OrtCustomOpDomain;
struct OrtEnv;
struct OrtEpDevice;
struct OrtHardwareDevice;
struct OrtInteropApi;
struct OrtIoBinding;
struct OrtKernelContext;
struct OrtKernelInfo;
struct OrtKeyValuePairs;
struct OrtLogger;
struct OrtMapTypeInfo;
struct OrtMemoryInfo;
struct OrtModelEditorApi;
struct OrtModelMetadata;
struct OrtOpAttr;
struct OrtOptionalTypeInfo;
struct OrtPrepackedWeightsContainer;
struct OrtRunOptions;
struct OrtSequenceTypeInfo;
struct OrtSession;
struct OrtSessionOptions;
struct OrtShapeInferContext;
struct OrtStatus;
struct OrtSyncStream;
struct OrtTensorTypeAndShapeInfo;
struct OrtThreadingOptions;
struct OrtTypeInfo;
struct OrtValue;

enum class ErrorCode : int32_t {
  kOk = 0,
  kFail = 1,
  kInvalidArgument = 2,
  kNoSuchFile = 3,
  kRuntimeException = 6,
  kInvalidProtobuf = 7,
  kNotImplemented = 9,
  kInvalidGraph = 10,
  kLoadCancelled = 12,
};

// Numbered as DType is, but for three: see ToDType.
enum class ElementType : int32_t { kUndefined };

enum class OnnxType : int32_t { kUnknown, kTensor, kSequence, kMap, kOpaque, kSparseTensor, kOptional };
enum class AttributeType : int32_t { kUndefined, kInt, kInts, kFloat, kFloats, kString, kStrings, kGraph, kTensor };
enum class Severity : int32_t { kVerbose, kInfo, kWarning, kError, kFatal };
enum class ExecutionMode : int32_t { kSequential, kParallel };
enum class OptimizationLevel : int32_t { kNone, kBasic, kExtended, kLayout, kAll = 99 };
enum class Language : int32_t {};
enum class AllocatorType : int32_t { kInvalid = -1, kDevice, kArena, kReadOnly };
enum class MemoryType : int32_t { kHostInput = -2, kHostOutput, kDefault };
enum class DeviceType : int32_t { kCpu, kGpu, kFpga, kNpu };
enum class DeviceMemoryType : int32_t { kDefault = 0, kHostAccessible = 5 };
enum class HardwareType : int32_t { kCpu, kGpu, kNpu };
enum class DevicePolicy : int32_t { kDefault, kCpu, kNpu, kGpu, kFastest, kMostEfficient, kLeastPower };
enum class Presence : int32_t { kRequired, kOptional, kVariadic };

using OrtLoggingFunction = void (*)(void* argument, Severity level, const char* category, const char* id,
                                    const char* place, const char* message);
using RunAsyncCallback = void (*)(void* argument, OrtValue** outputs, size_t count, OrtStatus* status);
using ItemFunction = void (*)(void* argument, size_t item);
using CreateThreadFunction = const OrtCustomHandleType* (*)(void* options, void (*work)(void*), void* argument);
using JoinThreadFunction = void (*)(const OrtCustomHandleType* thread);

struct OrtApiBase {
  const OrtApi* (*api)(uint32_t version);
  const char* (*version)();
};

// In the next two, a client's struct ends with the members of its `version`.
struct OrtAllocator {
  uint32_t version;
  void* (*allocate)(OrtAllocator* self, size_t bytes);
  void (*free)(OrtAllocator* self, void* data);
  const OrtMemoryInfo* (*memory)(const OrtAllocator* self);
  // From 18 on.
  void* (*reserve)(OrtAllocator* self, size_t bytes);
  // From 23 on, and either may be null.
  OrtStatus* (*statistics)(const OrtAllocator* self, OrtKeyValuePairs** pairs);
  void* (*allocate_on_stream)(OrtAllocator* self, size_t bytes, OrtSyncStream* stream);
};

struct OrtCustomOp {
  uint32_t version;
  void* (*create)(const OrtCustomOp* self, const OrtApi* api, const OrtKernelInfo* info);
  const char* (*name)(const OrtCustomOp* self);
  const char* (*provider)(const OrtCustomOp* self);
  ElementType (*input_type)(const OrtCustomOp* self, size_t index);
  size_t (*input_count)(const OrtCustomOp* self);
  ElementType (*output_type)(const OrtCustomOp* self, size_t index);
  size_t (*output_count)(const OrtCustomOp* self);
  void (*compute)(void* kernel, OrtKernelContext* context);
  void (*destroy)(void* kernel);
  // From 8 on.
  Presence (*input_presence)(const OrtCustomOp* self, size_t index);
  Presence (*output_presence)(const OrtCustomOp* self, size_t index);
  // From 13 on.
  MemoryType (*input_memory)(const OrtCustomOp* self, size_t index);
  // From 14 on, for the last input or output if it is variadic.
  int (*least_inputs)(const OrtCustomOp* self);
  int (*inputs_are_alike)(const OrtCustomOp* self);
  int (*least_outputs)(const OrtCustomOp* self);
  int (*outputs_are_alike)(const OrtCustomOp* self);
  // From 16 on, in place of `create` and `compute`.
  OrtStatus* (*create_checked)(const OrtCustomOp* self, const OrtApi* api, const OrtKernelInfo* info, void** kernel);
  OrtStatus* (*compute_checked)(void* kernel, OrtKernelContext* context);
  // From 17 on. The members after these only allow an output to reuse an input's memory.
  OrtStatus* (*infer)(const OrtCustomOp* self, OrtShapeInferContext* context);
  int (*first_opset)(const OrtCustomOp* self);
  int (*last_opset)(const OrtCustomOp* self);
};

// The members after these only tune onnxruntime.
struct OrtCUDAProviderOptions {
  int device_id;
  int32_t convolution_search;
  size_t memory_limit;
  int arena_growth;
  int copies_in_default_stream;
  int has_stream;
  void* stream;
  OrtArenaCfg* arena;
};

struct OrtEnvCreationOptions {
  uint32_t version;
  int32_t level;
  const char* id;
  OrtLoggingFunction function;
  void* argument;
  const OrtThreadingOptions* threading;
  const OrtKeyValuePairs* entries;
};

}  // namespace ortlite::onnxruntime
