// The functions that the backend looks up in the driver's libraries.
#include <map>
#include <string_view>

#include "tests/emulator/calls.h"
#include "tests/emulator/machine.h"
#include "tests/emulator/runtime_api.h"

namespace ortlite::emulator {
namespace {

// NVML's error numbers.
constexpr int kInvalidArgument = 2;
constexpr int kDriverNotLoaded = 9;

int Start() { return settings().driver > 0 && settings().management != 0 ? 0 : kDriverNotLoaded; }
int Stop() { return 0; }

int GetDriverVersion(int* version) {
  *version = settings().driver;
  return 0;
}

int GetCount(unsigned* count) {
  *count = settings().devices;
  return 0;
}

int GetCard(unsigned index, void** card) {
  *card = &settings();
  return index < static_cast<unsigned>(settings().devices) ? 0 : kInvalidArgument;
}

int GetCapability(void* card, int* major, int* minor) {
  *major = settings().capability / 10;
  *minor = settings().capability % 10;
  return card == &settings() ? 0 : kInvalidArgument;
}

}  // namespace
}  // namespace ortlite::emulator

void* ortlite::cuda::LoadFunction(const std::string& file, const char* symbol) {
  static const std::map<std::string_view, void*> kFunctions = {
      {"cuCtxGetCurrent", reinterpret_cast<void*>(cuCtxGetCurrent)},
      {"cuCtxSetCurrent", reinterpret_cast<void*>(cuCtxSetCurrent)},
      {"cuPointerGetAttributes", reinterpret_cast<void*>(cuPointerGetAttributes)},
      {"cuStreamGetId", reinterpret_cast<void*>(emulator::GetStreamId)},
      {"cuThreadExchangeStreamCaptureMode", reinterpret_cast<void*>(emulator::ExchangeCaptureMode)},
      {"nvmlInit_v2", reinterpret_cast<void*>(emulator::Start)},
      {"nvmlShutdown", reinterpret_cast<void*>(emulator::Stop)},
      {"nvmlSystemGetCudaDriverVersion_v2", reinterpret_cast<void*>(emulator::GetDriverVersion)},
      {"nvmlDeviceGetCount_v2", reinterpret_cast<void*>(emulator::GetCount)},
      {"nvmlDeviceGetHandleByIndex_v2", reinterpret_cast<void*>(emulator::GetCard)},
      {"nvmlDeviceGetCudaComputeCapability", reinterpret_cast<void*>(emulator::GetCapability)},
  };
  const auto found = kFunctions.find(symbol);
  if (found == kFunctions.end()) emulator::Fault("%s of %s is not emulated", symbol, file.c_str());
  return found->second;
}
