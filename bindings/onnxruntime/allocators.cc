#include "bindings/onnxruntime/allocators.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <mutex>
#include <utility>

#include "bindings/onnxruntime/guard.h"
#include "bindings/onnxruntime/key_values.h"
#include "bindings/onnxruntime/status.h"
#include "core/system/platform.h"
#include "core/tensor/elements.h"
#include "core/tensor/shape.h"
#include "ortlite/device.h"

namespace ortlite::onnxruntime {
namespace {

constexpr uint32_t kAllocatorVersion = 24;
constexpr uint32_t kFirstWithStatistics = 23;
constexpr size_t kMostBytes = std::numeric_limits<int64_t>::max() / 2;

class OwnAllocator : public OrtAllocator {
 public:
  explicit OwnAllocator(OrtMemoryInfo info)
      : OrtAllocator{kAllocatorVersion, Allocate, Free, Memory, Allocate, Statistics, nullptr},
        info_(std::move(info)) {}

  static bool IsOne(const OrtAllocator& allocator) { return allocator.allocate == Allocate; }

  Tensor NewTensor(DType dtype, Shape shape) const {
    if (IsPageable()) return UninitializedTensor(dtype, std::move(shape));
    return (info_.is_pinned ? AllocatePinned : AllocateOnGpu)(dtype, std::move(shape), info_.device_id);
  }

 private:
  bool IsPageable() const { return info_.device == DeviceType::kCpu; }

  static void* Allocate(OrtAllocator* allocator, size_t bytes) noexcept {
    auto& self = *static_cast<OwnAllocator*>(allocator);
    if (bytes == 0 || bytes > kMostBytes) return nullptr;
    if (self.IsPageable()) return AllocateAligned(static_cast<int64_t>(bytes));
    try {
      Tensor block = self.NewTensor(DType::kUint8, {static_cast<int64_t>(bytes)});
      const std::lock_guard lock(self.mutex_);
      return self.blocks_.emplace(block.data(), block).first->first;
    } catch (const std::exception&) {
      return nullptr;
    }
  }

  static void Free(OrtAllocator* allocator, void* data) noexcept {
    auto& self = *static_cast<OwnAllocator*>(allocator);
    if (self.IsPageable()) return FreeAligned(data);
    const std::lock_guard lock(self.mutex_);
    self.blocks_.erase(data);
  }

  static const OrtMemoryInfo* Memory(const OrtAllocator* allocator) noexcept {
    return &static_cast<const OwnAllocator*>(allocator)->info_;
  }

  // It keeps none.
  static OrtStatus* Statistics(const OrtAllocator* /*allocator*/, OrtKeyValuePairs** pairs) noexcept {
    CreateKeyValuePairs(pairs);
    return nullptr;
  }

  OrtMemoryInfo info_;
  std::mutex mutex_;
  std::map<void*, Tensor> blocks_;  // Of CUDA's memory.
};

void* AllocateBytes(OrtAllocator& allocator, size_t bytes) {
  if (allocator.allocate == nullptr) Invalid("the allocator lacks Alloc");
  void* data = bytes > 0 ? allocator.allocate(&allocator, bytes) : nullptr;
  if (data == nullptr && bytes > 0) Fail(ErrorKind::kOutOfMemory, "the allocator has no {} bytes to give", bytes);
  return data;
}

}  // namespace

OrtAllocator& DefaultAllocator() {
  // Clients free their memory from static destructors too.
  static auto* const allocator = new OwnAllocator({});
  return *allocator;
}

OrtAllocator* NewAllocator(const OrtMemoryInfo& memory) {
  memory.ToDevice();
  return new OwnAllocator(memory);
}

const OrtMemoryInfo& MemoryOf(const OrtAllocator& allocator) {
  const OrtMemoryInfo* memory = allocator.memory != nullptr ? allocator.memory(&allocator) : nullptr;
  if (memory == nullptr) Invalid("the allocator does not say what memory it gives");
  return *memory;
}

Tensor AllocateTensor(OrtAllocator& allocator, DType dtype, Shape shape) {
  const Device device = MemoryOf(allocator).ToDevice();
  if (dtype == DType::kString) {
    if (device != Device::kCpu) Invalid("strings must be in host memory");
    return {dtype, std::move(shape)};
  }
  if (OwnAllocator::IsOne(allocator)) return static_cast<OwnAllocator&>(allocator).NewTensor(dtype, std::move(shape));
  void* data = AllocateBytes(allocator, ByteCount(dtype, ElementCount(shape)));
  std::shared_ptr<void> owner;
  if (data != nullptr) owner.reset(data, FreeWith{&allocator});
  return Tensor::Borrow(dtype, std::move(shape), data, device, std::move(owner));
}

void* AllocateOnHost(OrtAllocator& allocator, size_t bytes) {
  if (OwnAllocator::IsOne(allocator) && MemoryOf(allocator).ToDevice() != Device::kCpu) {
    Invalid("the allocator must give host memory");
  }
  return AllocateBytes(allocator, bytes);
}

Allocated<char> AllocateText(OrtAllocator& allocator, Text text) {
  Allocated<char> copy = AllocateArray<char>(allocator, text.size() + 1);
  *std::ranges::copy(text, copy.get()).out = '\0';
  return copy;
}

void GetAllocatorWithDefaultOptions(OrtAllocator*& allocator) { allocator = &DefaultAllocator(); }

void ReleaseAllocator(OrtAllocator* allocator) noexcept {
  if (allocator == nullptr || !OwnAllocator::IsOne(*allocator) || allocator == &DefaultAllocator()) return;
  delete static_cast<OwnAllocator*>(allocator);
}

void AllocatorAlloc(OrtAllocator& allocator, size_t bytes, void*& data) { data = AllocateBytes(allocator, bytes); }

void AllocatorFree(OrtAllocator& allocator, void* data) {
  if (allocator.free == nullptr) Invalid("the allocator lacks Free");
  allocator.free(&allocator, data);
}

void AllocatorGetInfo(const OrtAllocator& allocator, const OrtMemoryInfo*& memory) { memory = &MemoryOf(allocator); }

void AllocatorGetStats(const OrtAllocator& allocator, OrtKeyValuePairs*& pairs) {
  if (allocator.version >= kFirstWithStatistics && allocator.statistics != nullptr) {
    ThrowIfFailed(allocator.statistics(&allocator, &pairs));
  } else {
    pairs = new OrtKeyValuePairs;
  }
}

void CreateArenaCfg(size_t most_bytes, int /*growth*/, int /*first_chunk*/, int /*most_waste*/, OrtArenaCfg*& arena) {
  arena = new OrtArenaCfg{most_bytes};
}

void CreateArenaCfgV2(const char* const* keys, const size_t* values, size_t count, OrtArenaCfg*& arena) {
  PointersOf(keys, count, "the keys");
  ListOf(values, count, "the values");
  OrtArenaCfg made;
  for (size_t index = 0; index < count; ++index) {
    if (Text(keys[index]) == "max_mem") made.most_bytes = values[index];
  }
  arena = new OrtArenaCfg(made);
}

void ReleaseArenaCfg(OrtArenaCfg* arena) noexcept { delete arena; }

}  // namespace ortlite::onnxruntime
