// The newer way to choose a provider: from a list of devices, or by a policy.
#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "bindings/onnxruntime/key_values.h"
#include "bindings/onnxruntime/providers.h"
#include "bindings/onnxruntime/session.h"
#include "ortlite/device.h"

namespace ortlite::onnxruntime {

struct OrtHardwareDevice {
  HardwareType type;
  uint32_t vendor_id;
  const char* vendor;
};

struct OrtEpDevice {
  const char* provider;
  OrtHardwareDevice hardware;
  std::optional<OrtMemoryInfo> memory;  // Of a GPU.
  std::optional<OrtMemoryInfo> pinned_memory;
};

namespace {

// Clients keep pointers to all that follows, and use them from static destructors too.
const OrtKeyValuePairs* NoPairs() {
  static const auto* const pairs = new OrtKeyValuePairs;
  return pairs;
}

std::vector<const OrtEpDevice*> FindDevices() {
  std::vector<const OrtEpDevice*> devices = {new OrtEpDevice{kCpuProvider, {HardwareType::kCpu, 0, ""}}};
  if (!HasCuda()) return devices;
  const OrtMemoryInfo memory = OrtMemoryInfo::OfCuda(CurrentGpu());
  OrtMemoryInfo pinned = memory;
  pinned.name = "CudaPinned";
  pinned.type = MemoryType::kHostOutput;
  pinned.is_pinned = true;
  devices.push_back(new OrtEpDevice{kCudaProvider, {HardwareType::kGpu, memory.vendor, "NVIDIA"}, memory, pinned});
  return devices;
}

// The CPU, and the GPU that was current at the first call.
const std::vector<const OrtEpDevice*>& Devices() {
  static const auto* const devices = new std::vector(FindDevices());
  return *devices;
}

// The header allows NULL for a value whose device is not known.
void ListNoDevices(size_t needed, const OrtEpDevice** devices, size_t count) {
  if (count != needed) Invalid("there is room for {} answers, but {} are needed", count, needed);
  std::ranges::fill(ListOf(devices, count, "the answers"), nullptr);
}

}  // namespace

void GetEpDevices(const OrtEnv& /*env*/, const OrtEpDevice* const*& devices, size_t& count) {
  devices = Devices().data();
  count = Devices().size();
}

void SessionOptionsAppendExecutionProvider_V2(OrtSessionOptions& options, OrtEnv& /*env*/,
                                              const OrtEpDevice* const* devices, size_t device_count,
                                              const char* const* keys, const char* const* values, size_t count) {
  if (device_count != 1) Invalid("a provider takes one device, and not {}", device_count);
  const OrtEpDevice& device = *PointersOf(devices, device_count, "the devices")[0];
  Entries entries = EntriesOf(keys, values, count);
  if (device.memory) entries.emplace("device_id", std::to_string(device.memory->device_id));
  const OrtKeyValuePairs pairs(std::move(entries));
  SessionOptionsAppendExecutionProvider(options, device.provider, pairs.keys.data(), pairs.values.data(),
                                        pairs.keys.size());
}

// A provider that is appended wins over it, whether before or after.
void SessionOptionsSetEpSelectionPolicy(OrtSessionOptions& options, DevicePolicy policy) {
  if (policy < DevicePolicy::kDefault || policy > DevicePolicy::kLeastPower) {
    Invalid("there is no policy {}", static_cast<int>(policy));
  }
  if (options.has_provider) return;
  options.cuda.reset();
  if (policy != DevicePolicy::kGpu && policy != DevicePolicy::kFastest) return;
  if (const auto& memory = Devices().back()->memory) options.cuda = CudaChoice{.device_id = memory->device_id};
}

void SessionGetEpDeviceForInputs(const OrtSession& session, const OrtEpDevice** devices, size_t count) {
  ListNoDevices(session.inputs.size(), devices, count);
}

void SessionGetEpDeviceForOutputs(const OrtSession& session, const OrtEpDevice** devices, size_t count) {
  ListNoDevices(session.model().outputs().size(), devices, count);
}

const char* EpDevice_EpName(const OrtEpDevice* device) noexcept { return device != nullptr ? device->provider : ""; }
const char* EpDevice_EpVendor(const OrtEpDevice* /*device*/) noexcept { return "ortlite"; }
const OrtKeyValuePairs* EpDevice_EpMetadata(const OrtEpDevice* /*device*/) noexcept { return NoPairs(); }
const OrtKeyValuePairs* EpDevice_EpOptions(const OrtEpDevice* /*device*/) noexcept { return NoPairs(); }

const OrtHardwareDevice* EpDevice_Device(const OrtEpDevice* device) noexcept {
  return device != nullptr ? &device->hardware : nullptr;
}

const OrtMemoryInfo* EpDevice_MemoryInfo(const OrtEpDevice* device, DeviceMemoryType type) noexcept {
  if (device == nullptr) return nullptr;
  const auto& memory = type == DeviceMemoryType::kHostAccessible ? device->pinned_memory : device->memory;
  return memory ? &*memory : nullptr;
}

HardwareType HardwareDevice_Type(const OrtHardwareDevice* device) noexcept {
  return device != nullptr ? device->type : HardwareType::kCpu;
}

uint32_t HardwareDevice_VendorId(const OrtHardwareDevice* device) noexcept {
  return device != nullptr ? device->vendor_id : 0;
}

const char* HardwareDevice_Vendor(const OrtHardwareDevice* device) noexcept {
  return device != nullptr ? device->vendor : "";
}

// ortlite does not ask which model of processor or card it is.
uint32_t HardwareDevice_DeviceId(const OrtHardwareDevice* /*device*/) noexcept { return 0; }
const OrtKeyValuePairs* HardwareDevice_Metadata(const OrtHardwareDevice* /*device*/) noexcept { return NoPairs(); }

}  // namespace ortlite::onnxruntime
