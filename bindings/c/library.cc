// Errors, and facts about the library.
#include <algorithm>
#include <string>

#include "bindings/c/handles.h"
#include "core/tensor/dtype.h"
#include "runtime/plugin.h"

namespace ortlite::c_api {
namespace {

thread_local std::string last_error;

DType KnownOrUndefined(OrtliteDType dtype) {
  return dtype > 0 && dtype < kDTypeCount ? static_cast<DType>(dtype) : DType::kUndefined;
}

}  // namespace

OrtliteStatus Guard(FunctionRef<void()> body) noexcept {
  // Clang 19 for WebAssembly traps if a thread's variable is first used inside a handler.
  std::string& message = last_error;
  try {
    body();
    return ORTLITE_OK;
  } catch (...) {
    return DescribeException(message);
  }
}

std::vector<const char*> CStrings(const std::vector<std::string>& texts) {
  std::vector<const char*> pointers;
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  return pointers;
}

// The C API casts between these and its own constants.
static_assert(ORTLITE_FLOAT6E3M2 + 1 == kDTypeCount, "a new type needs a line in plugin_c.h and in plugin.h");
static_assert(ORTLITE_CUDA == static_cast<int>(Device::kCuda));
static_assert(ORTLITE_MAP_SEQUENCE == static_cast<int>(ValueKind::kMapSequence));
static_assert(ORTLITE_ISA_NEON == static_cast<int>(Isa::kNeon));
static_assert(ORTLITE_CONV_DIRECT == static_cast<int>(ConvAlgorithm::kDirect));
static_assert(ORTLITE_PRECISION_AUTO == static_cast<int>(Precision::kAuto));
static_assert(ORTLITE_MEMORY_LOW == static_cast<int>(MemoryMode::kLow));

extern "C" {

// Both views are of string literals.
ORTLITE_API const char* OrtliteVersion() { return Version().data(); }
ORTLITE_API const char* OrtliteDTypeName(OrtliteDType dtype) { return Name(KnownOrUndefined(dtype)).data(); }

ORTLITE_API int32_t OrtliteDTypeBits(OrtliteDType dtype) {
  return dtype == ORTLITE_STRING ? 8 * int32_t{sizeof(OrtliteString)} : BitWidth(KnownOrUndefined(dtype));
}

ORTLITE_API const char* OrtliteLastError() { return last_error.c_str(); }

ORTLITE_API int32_t OrtliteDeviceAvailable(OrtliteDevice device) {
  // Asking for the CPU should not start a driver.
  bool available = device == ORTLITE_CPU;
  if (device == ORTLITE_CUDA) Guard([&] { available = std::ranges::count(AvailableDevices(), Device::kCuda) > 0; });
  return available;
}

}  // extern "C"
}  // namespace ortlite::c_api
