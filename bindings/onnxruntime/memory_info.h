// How clients name a kind of memory.
#pragma once

#include <string>

#include "bindings/onnxruntime/entries.h"
#include "ortlite/tensor.h"

namespace ortlite::onnxruntime {

struct OrtMemoryInfo {
  static OrtMemoryInfo OfCuda(int device_id);

  // Pinned memory is the host's. Throws for a device that ortlite cannot reach.
  Device ToDevice() const;

  bool IsSameMemory(const OrtMemoryInfo& other) const;
  bool operator==(const OrtMemoryInfo&) const = default;

  std::string name = "Cpu";
  AllocatorType allocator = AllocatorType::kDevice;
  MemoryType type = MemoryType::kDefault;
  DeviceType device = DeviceType::kCpu;
  uint32_t vendor = 0;
  int device_id = 0;
  bool is_pinned = false;  // Host memory that `device` reaches too.
};

}  // namespace ortlite::onnxruntime
