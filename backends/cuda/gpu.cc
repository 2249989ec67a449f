#include "backends/cuda/gpu.h"

#include <algorithm>

#include "backends/cuda/kernels/product.h"
#include "core/error.h"

namespace ortlite::cuda {
namespace {

int Attribute(cudaDeviceAttr attribute) {
  int device = 0;
  int value = 0;
  Check(cudaGetDevice(&device), "choose a GPU");
  Check(cudaDeviceGetAttribute(&value, attribute, device), "describe the GPU");
  return value;
}

void RequireDriverAndDevice() {
  int driver = 0;
  Check(cudaDriverGetVersion(&driver), "tell the driver's version");
  if (driver == 0) Unsupported("CUDA needs an NVIDIA driver, and none is installed");
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    Forgive(status);
    Unsupported("the NVIDIA driver is too old: it supports CUDA {}.{}, but ortlite was built with {}.{}", driver / 1000,
                driver % 1000 / 10, CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
  }
  Check(status, "find a GPU");
  if (count == 0) Unsupported("CUDA cannot find a GPU");
}

}  // namespace

void Check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  Forgive(status);
  Fail(status == cudaErrorMemoryAllocation ? ErrorKind::kOutOfMemory : ErrorKind::kUnsupported, "CUDA cannot {}: {}",
       action, cudaGetErrorString(status));
}

void Forgive(cudaError_t status) {
  if (status != cudaSuccess) cudaGetLastError();
}

Stream MakeStream() {
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return Stream(stream);
}

std::shared_ptr<void> AllocateDevice(int64_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, std::max<int64_t>(bytes, 1));
  if (status != cudaSuccess) Check(status, fmt::format("allocate {} bytes of the GPU's memory", bytes));
  return {memory, [](void* freed) { Forgive(cudaFree(freed)); }};
}

OnDevice::OnDevice(int device) {
  Check(cudaGetDevice(&previous_), "choose a GPU");
  if (previous_ == device) return;
  Check(cudaSetDevice(device), "choose a GPU");
  changed_ = true;
}

OnDevice::~OnDevice() {
  if (changed_) Forgive(cudaSetDevice(previous_));
}

Gpu::Gpu() {
  RequireDriverAndDevice();
  Check(cudaGetDevice(&device_), "choose a GPU");
  const int major = Attribute(cudaDevAttrComputeCapabilityMajor);
  const int minor = Attribute(cudaDevAttrComputeCapabilityMinor);
  multiprocessors_ = Attribute(cudaDevAttrMultiProcessorCount);
  multiprocessor_shared_bytes_ = Attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  block_shared_bytes_ = Attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  stream_ = MakeStream();

  const std::shared_ptr<void> answer = AllocateDevice(sizeof(int));
  const cudaError_t status = EnqueueProbe(static_cast<int*>(answer.get()), stream_.get());
  if (status == cudaErrorNoKernelImageForDevice) {
    Forgive(status);
    constexpr int kOldestUsual = 75;
    Unsupported(
        "{}this build of ortlite has no kernels for the GPU's compute capability {}.{}; see CMAKE_CUDA_ARCHITECTURES",
        10 * major + minor < kOldestUsual ? "the GPU is too old: " : "", major, minor);
  }
  Check(status, "start a kernel");
  Download(answer.get(), sizeof(int), &capability_);
  capability_ = std::min(capability_, 10 * major + minor);
}

int Gpu::SharedBytesForEachOf(int blocks) const {
  // From sm_80 on, the system takes this much for each block.
  constexpr int kReserved = 1024;
  return std::min(block_shared_bytes_, multiprocessor_shared_bytes_ / blocks - kReserved);
}

void Gpu::Run(FunctionRef<cudaError_t(cudaStream_t)> enqueue, std::string_view action) const {
  const OnDevice scope(device_);
  Check(enqueue(stream_.get()), action);
  Check(cudaStreamSynchronize(stream_.get()), action);
}

void Gpu::Upload(const void* host, int64_t bytes, void* device) const {
  if (bytes == 0) return;
  Run([&](cudaStream_t stream) { return cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, stream); },
      "copy to the GPU");
}

void Gpu::Download(const void* device, int64_t bytes, void* host) const {
  if (bytes == 0) return;
  Run([&](cudaStream_t stream) { return cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, stream); },
      "copy from the GPU");
}

}  // namespace ortlite::cuda
