// Memory and processors in WebAssembly: one heap that never shrinks, and no libraries to load.
#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "core/error.h"
#include "core/system/allocator.h"
#include "core/system/platform.h"

namespace ortlite {

void* AllocateAligned(int64_t bytes) {
  // The distance between two places in a block must fit into 32 bits with a sign.
  if (bytes > INT32_MAX) return nullptr;
  void* memory = nullptr;
  return posix_memalign(&memory, kAlignment, std::max<int64_t>(bytes, 1)) == 0 ? memory : nullptr;
}

void FreeAligned(void* memory) { std::free(memory); }
void* MapPages(int64_t bytes) { return AllocateAligned(bytes); }
void UnmapPages(void* memory, int64_t /*bytes*/) { FreeAligned(memory); }
void PopulatePages(void* /*memory*/, int64_t /*bytes*/) {}
void TrimHeap() {}

int64_t AvailableMemoryBytes() { return UINT32_MAX; }
int DefaultThreadCount() { return AvailableCores(); }

int64_t ForkDepth() { return 0; }
void CallAroundForks(void (* /*before*/)(), void (* /*after*/)()) {}

void* LoadFunction(const std::string& file, const char* /*symbol*/) {
  Unsupported("{} cannot be loaded in WebAssembly", Quoted(file));
}

// A page cannot ask. These suit small processors, and cost large ones little.
CacheSizes ProcessorCaches() { return {32 << 10, 512 << 10}; }

}  // namespace ortlite
