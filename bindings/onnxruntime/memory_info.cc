#include "bindings/onnxruntime/memory_info.h"

#include "core/error.h"

namespace ortlite::onnxruntime {
namespace {

constexpr uint32_t kNvidia = 0x10DE;  // On the PCI bus.

}  // namespace

OrtMemoryInfo OrtMemoryInfo::OfCuda(int device_id) {
  return {.name = "Cuda", .device = DeviceType::kGpu, .vendor = kNvidia, .device_id = device_id};
}

Device OrtMemoryInfo::ToDevice() const {
  if (device == DeviceType::kCpu || is_pinned) return Device::kCpu;
  if (device != DeviceType::kGpu || vendor != kNvidia) {
    Unsupported("the memory {} is neither the host's nor that of a CUDA device", Quoted(name));
  }
  return Device::kCuda;
}

bool OrtMemoryInfo::IsSameMemory(const OrtMemoryInfo& other) const {
  return device == other.device && vendor == other.vendor && device_id == other.device_id &&
         is_pinned == other.is_pinned;
}

void CreateMemoryInfo(Text name, AllocatorType allocator, int device_id, MemoryType type, OrtMemoryInfo*& memory) {
  OrtMemoryInfo made;
  if (name == "Cuda" || name == "CudaPinned") {
    if (device_id < 0) Invalid("the device's number is {}", device_id);
    made = OrtMemoryInfo::OfCuda(device_id);
    made.is_pinned = name == "CudaPinned";
  } else if (name != "Cpu") {
    Invalid("there is no memory {}, but only Cpu, Cuda and CudaPinned", Quoted(name));
  }
  made.name = name;
  made.allocator = allocator;
  made.type = type;
  memory = new OrtMemoryInfo(made);
}

void CreateCpuMemoryInfo(AllocatorType allocator, MemoryType type, OrtMemoryInfo*& memory) {
  memory = new OrtMemoryInfo{.allocator = allocator, .type = type};
}

void CreateMemoryInfo_V2(Text name, DeviceType device, uint32_t vendor, int32_t device_id, DeviceMemoryType type,
                         size_t alignment, AllocatorType allocator, OrtMemoryInfo*& memory) {
  constexpr size_t kCacheLine = 64;
  if (device < DeviceType::kCpu || device > DeviceType::kNpu) {
    Invalid("there is no type of device {}", static_cast<int>(device));
  }
  if (device_id < 0) Invalid("the device's number is {}", device_id);
  if (alignment > 0 && kCacheLine % alignment != 0) {
    Unsupported("memory is aligned to {} bytes, and not to {}", kCacheLine, alignment);
  }
  const bool is_pinned = type == DeviceMemoryType::kHostAccessible;
  const MemoryType old_type = is_pinned ? MemoryType::kHostOutput : MemoryType::kDefault;
  memory = new OrtMemoryInfo{std::string(name), allocator, old_type, device, vendor, device_id, is_pinned};
}

void ReleaseMemoryInfo(OrtMemoryInfo* memory) noexcept { delete memory; }

void CompareMemoryInfo(const OrtMemoryInfo& a, const OrtMemoryInfo& b, int& difference) {
  difference = a == b ? 0 : -1;
}

void MemoryInfoGetName(const OrtMemoryInfo& memory, const char*& name) { name = memory.name.c_str(); }
void MemoryInfoGetId(const OrtMemoryInfo& memory, int& device_id) { device_id = memory.device_id; }
void MemoryInfoGetMemType(const OrtMemoryInfo& memory, MemoryType& type) { type = memory.type; }
void MemoryInfoGetType(const OrtMemoryInfo& memory, AllocatorType& allocator) { allocator = memory.allocator; }

void MemoryInfoGetDeviceType(const OrtMemoryInfo* memory, DeviceType* device) noexcept {
  if (device != nullptr) *device = memory != nullptr ? memory->device : DeviceType::kCpu;
}

DeviceMemoryType MemoryInfoGetDeviceMemType(const OrtMemoryInfo* memory) noexcept {
  return memory != nullptr && memory->is_pinned ? DeviceMemoryType::kHostAccessible : DeviceMemoryType::kDefault;
}

uint32_t MemoryInfoGetVendorId(const OrtMemoryInfo* memory) noexcept { return memory != nullptr ? memory->vendor : 0; }

}  // namespace ortlite::onnxruntime
