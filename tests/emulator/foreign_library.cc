// What a test in Python needs to play another CUDA library, through ctypes. tests/python/binding/emulated has that
// side.
#include <cstdint>
#include <map>
#include <string_view>

#include "ortlite/export.h"
#include "tests/emulator/machine.h"
#include "tests/emulator/runtime_api.h"

namespace ortlite::emulator {
namespace {

void Check(cudaError_t error) {
  if (error != cudaSuccess) Fault("a test's own call failed: %s", cudaGetErrorString(error));
}

}  // namespace

extern "C" {

ORTLITE_API void* EmulatedAllocate(int64_t bytes, int device_id) {
  void* address = nullptr;
  Check(cudaSetDevice(device_id));
  Check(cudaMalloc(&address, bytes));
  Check(cudaSetDevice(0));
  return address;
}

ORTLITE_API cudaStream_t EmulatedMakeStream() {
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

ORTLITE_API void EmulatedDestroyStream(cudaStream_t stream) { Check(cudaStreamDestroy(stream)); }

ORTLITE_API void EmulatedCopy(void* to, const void* from, int64_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  Check(cudaMemcpyAsync(to, from, bytes, kind, stream));
}

ORTLITE_API void EmulatedOrder(cudaStream_t earlier, cudaStream_t later) {
  cudaEvent_t event = nullptr;
  Check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  Check(cudaEventRecord(event, earlier));
  Check(cudaStreamWaitEvent(later, event, 0));
  Check(cudaEventDestroy(event));
}

ORTLITE_API void EmulatedWait(cudaStream_t stream) { Check(cudaStreamSynchronize(stream)); }

ORTLITE_API int64_t EmulatedCounter(const char* name) {
  const std::map<std::string_view, int64_t> known = {
      {"kernels", counters().kernels},
      {"copied_bytes", counters().uploaded_bytes + counters().downloaded_bytes + counters().bytes_copied_on_device},
      {"device_synchronizations", counters().device_synchronizations}};
  return known.at(name);
}

}  // extern "C"
}  // namespace ortlite::emulator
