#pragma once

#include <cstdint>
#include <vector>

#include "core/system/allocator.h"

namespace ortlite {

// A vector whose size a model decides. It must fit into the memory that is left, but is not put on the books.
template <typename T>
std::vector<T> ScratchVector(int64_t count, const T& value = T()) {
  RequireRoom(count, sizeof(T));
  return std::vector<T>(count, value);
}

}  // namespace ortlite
