#include "backends/cuda/driver.h"

#include <charconv>
#include <cstdlib>
#include <string_view>

#include "backends/cuda/kernels/architectures.h"
#include "core/error.h"
#include "core/system/platform.h"

namespace ortlite::cuda {
namespace {

// Both libraries come with the driver. Each of their functions returns 0 for success.
constexpr const char* kDriverLibrary = "libcuda.so.1";
constexpr const char* kManagementLibrary = "libnvidia-ml.so.1";

struct ContextFunctions {
  int (*get)(void**) = reinterpret_cast<int (*)(void**)>(LoadFunction(kDriverLibrary, "cuCtxGetCurrent"));
  int (*set)(void*) = reinterpret_cast<int (*)(void*)>(LoadFunction(kDriverLibrary, "cuCtxSetCurrent"));
  int (*exchange_capture_mode)(int*) =
      reinterpret_cast<int (*)(int*)>(LoadFunction(kDriverLibrary, "cuThreadExchangeStreamCaptureMode"));
};

const ContextFunctions& Contexts() {
  static const ContextFunctions functions;
  return functions;
}

template <typename... Arguments>
bool AskManagement(const char* function, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(LoadFunction(kManagementLibrary, function))(arguments...) == 0;
}

// CUDA takes the entries of this variable up to the first that is invalid. Each is a number or a UUID.
bool IsAnyVisible(unsigned count) {
  const char* variable = std::getenv("CUDA_VISIBLE_DEVICES");
  if (variable == nullptr) return count > 0;
  const std::string_view list = variable;
  if (list.starts_with("GPU-") || list.starts_with("MIG-")) return count > 0;
  unsigned first = count;
  std::from_chars(list.data(), list.data() + list.size(), first);
  return first < count;
}

// CUDA numbers the cards in another order, so all of them must do.
bool AreAllUsable() {
  int driver = 0;
  unsigned count = 0;
  if (!AskManagement("nvmlSystemGetCudaDriverVersion_v2", &driver) || driver / 1000 < CUDART_VERSION / 1000 ||
      !AskManagement("nvmlDeviceGetCount_v2", &count) || !IsAnyVisible(count)) {
    return false;
  }
  for (unsigned index = 0; index < count; ++index) {
    void* card = nullptr;
    int major = 0;
    int minor = 0;
    if (!AskManagement("nvmlDeviceGetHandleByIndex_v2", index, &card) ||
        !AskManagement("nvmlDeviceGetCudaComputeCapability", card, &major, &minor) ||
        10 * major + minor < OldestCapability()) {
      return false;
    }
  }
  return true;
}

}  // namespace

void* CurrentContext() {
  void* context = nullptr;
  return Contexts().get(&context) == 0 ? context : nullptr;
}

void SetCurrentContext(void* context) { Contexts().set(context); }

int ExchangeCaptureMode(int mode) {
  Contexts().exchange_capture_mode(&mode);
  return mode;
}

MemoryPlace FindPlace(const void* address) {
  static const auto ask = reinterpret_cast<int (*)(unsigned, int*, void**, unsigned long long)>(
      LoadFunction(kDriverLibrary, "cuPointerGetAttributes"));
  // CU_POINTER_ATTRIBUTE_MEMORY_TYPE, _IS_MANAGED and _DEVICE_ORDINAL. The type is 0 for an address that it does not
  // know, and else a CUmemorytype.
  int attributes[] = {2, 8, 9};
  constexpr unsigned kHostType = 1;
  unsigned type = 0;
  unsigned managed = 0;
  int device = -1;
  void* answers[] = {&type, &managed, &device};
  if (ask(3, attributes, answers, reinterpret_cast<uintptr_t>(address)) != 0 || type == 0) return {};
  if (managed != 0) return {MemoryKind::kManaged, device};
  return type == kHostType ? MemoryPlace{MemoryKind::kPinned} : MemoryPlace{MemoryKind::kDevice, device};
}

uint64_t StreamId(void* stream) {
  static const auto ask =
      reinterpret_cast<int (*)(void*, unsigned long long*)>(LoadFunction(kDriverLibrary, "cuStreamGetId"));
  unsigned long long id = 0;
  if (const int status = ask(stream, &id); status != 0)
    Invalid("CUDA does not know the stream that was given: its driver's error is {}", status);
  return id;
}

bool ManagementShowsUsableGpu() {
  try {
    if (!AskManagement("nvmlInit_v2")) return false;
    const bool usable = AreAllUsable();
    AskManagement("nvmlShutdown");
    return usable;
  } catch (const Error&) {
    return false;  // Some systems and containers lack the library.
  }
}

}  // namespace ortlite::cuda
