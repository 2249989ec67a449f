// ortlite's allocators, and memory from any allocator.
#pragma once

#include <memory>
#include <optional>

#include "bindings/onnxruntime/memory_info.h"

namespace ortlite::onnxruntime {

struct OrtArenaCfg {
  size_t most_bytes = 0;  // 0 for no limit. The rest only tunes onnxruntime's arena.
};

// Of the host's memory, and never released.
OrtAllocator& DefaultAllocator();

// For ReleaseAllocator to end.
OrtAllocator* NewAllocator(const OrtMemoryInfo& memory);

const OrtMemoryInfo& MemoryOf(const OrtAllocator& allocator);

// Uninitialized. Strings are always ortlite's own. A client's allocator must outlive the tensor.
Tensor AllocateTensor(OrtAllocator& allocator, DType dtype, Shape shape);

// What a call hands to the client, who frees it with the allocator. It is freed here unless it is released.
struct FreeWith {
  // Some clients' allocators only hand out the room of a string, and have no way to free.
  void operator()(void* data) const {
    if (allocator->free != nullptr) allocator->free(allocator, data);
  }

  OrtAllocator* allocator = nullptr;
};
template <typename Item>
using Allocated = std::unique_ptr<Item, FreeWith>;

// Null for no bytes.
void* AllocateOnHost(OrtAllocator& allocator, size_t bytes);

template <typename Item>
Allocated<Item> AllocateArray(OrtAllocator& allocator, size_t count) {
  return {static_cast<Item*>(AllocateOnHost(allocator, count * sizeof(Item))), {&allocator}};
}

// With a zero at its end.
Allocated<char> AllocateText(OrtAllocator& allocator, Text text);

}  // namespace ortlite::onnxruntime
