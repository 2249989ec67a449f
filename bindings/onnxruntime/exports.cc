// All that libonnxruntime.so exports.
#include "bindings/onnxruntime/guard.h"
#include "core/error.h"
#include "ortlite/export.h"

namespace ortlite::onnxruntime {
namespace {

void AppendCpu(OrtSessionOptions& options) {
  SessionOptionsAppendExecutionProvider(options, "CPU", nullptr, nullptr, 0);
}

void AppendCuda(OrtSessionOptions& options, int device_id) {
  SessionOptionsAppendExecutionProvider_CUDA(options, {.device_id = device_id});
}

}  // namespace

extern "C" {

ORTLITE_API const OrtApiBase* OrtGetApiBase() noexcept { return &ApiBase(); }

ORTLITE_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* options,
                                                                    int /*uses_arena*/) noexcept {
  return Guarded<&AppendCpu>::Call(options);
}

ORTLITE_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions* options,
                                                                     int device_id) noexcept {
  return Guarded<&AppendCuda>::Call(options, device_id);
}

// A program that was linked with onnxruntime's build for GPUs would not start without this one.
ORTLITE_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_Tensorrt(OrtSessionOptions* /*options*/,
                                                                         int /*device_id*/) noexcept {
  return CreateStatus(ErrorCode::kNotImplemented,
                      "ortlite does not implement OrtSessionOptionsAppendExecutionProvider_Tensorrt");
}

}  // extern "C"

}  // namespace ortlite::onnxruntime
