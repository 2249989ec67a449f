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
