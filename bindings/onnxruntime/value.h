// The values that clients hold.
#pragma once

#include <vector>

#include "bindings/onnxruntime/memory_info.h"
#include "ortlite/value.h"

namespace ortlite::onnxruntime {

// Copies share their elements.
struct OrtValue {
  // What a run may be fed. Throws for `unlike_maps`.
  const Value& Feedable() const;

  Value value;
  OrtMemoryInfo memory;  // Of its tensors.

  // In place of `value`, a sequence of maps that differ in their keys, which no operator takes.
  std::vector<Value> unlike_maps;
};

// A copy of `tensor`, wherever it lies, in the allocator's memory.
OrtValue* NewCopy(const Tensor& tensor, OrtAllocator& allocator);

}  // namespace ortlite::onnxruntime
