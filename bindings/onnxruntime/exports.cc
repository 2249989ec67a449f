// All that libonnxruntime.so and onnxruntime.dll export.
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

#if !defined(_WIN32)
// The linker puts this in the place of __cxa_atexit, so none of the library's static objects is ever destroyed. Clients
// still run models while the process exits: from their own static destructors, and on threads that nobody has joined.
int SkipDestructor(void (*destroy)(void*), void* object, void* library) noexcept asm("__wrap___cxa_atexit");
int SkipDestructor(void (* /*destroy*/)(void*), void* /*object*/, void* /*library*/) noexcept { return 0; }
#endif

ORTLITE_API const OrtApiBase* OrtGetApiBase() noexcept { return &ApiBase(); }

ORTLITE_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* options,
                                                                    int /*uses_arena*/) noexcept {
  return Guarded<&AppendCpu>::Call(options);
}

ORTLITE_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions* options,
                                                                     int device_id) noexcept {
  return Guarded<&AppendCuda>::Call(options, device_id);
}

// The header declares these too, and a program that was linked with them would not start without them.
#define ORTLITE_MISSING_PROVIDER(name)                                                                       \
  ORTLITE_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_##name(OrtSessionOptions*, int) noexcept { \
    return CreateStatus(ErrorCode::kNotImplemented,                                                          \
                        "ortlite does not implement OrtSessionOptionsAppendExecutionProvider_" #name);       \
  }
ORTLITE_MISSING_PROVIDER(Dnnl)
ORTLITE_MISSING_PROVIDER(MIGraphX)
ORTLITE_MISSING_PROVIDER(ROCM)
ORTLITE_MISSING_PROVIDER(Tensorrt)

}  // extern "C"

}  // namespace ortlite::onnxruntime
