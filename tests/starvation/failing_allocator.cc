#include "tests/starvation/failing_allocator.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>
#include <utility>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's --wrap wants these names.
extern "C" int __real_posix_memalign(void** memory, size_t alignment, size_t bytes);
extern "C" void* __real_mmap(void* address, size_t bytes, int protection, int flags, int file, off_t offset);

namespace {

thread_local int64_t until_failure = -1;
std::atomic<int64_t> live = 0;

bool Fails() { return until_failure >= 0 && until_failure-- == 0; }

void* TryNew(size_t bytes, std::align_val_t alignment = std::align_val_t{16}) noexcept {
  void* memory = nullptr;
  const size_t boundary = std::max(static_cast<size_t>(alignment), sizeof(void*));
  if (Fails() || __real_posix_memalign(&memory, boundary, std::max<size_t>(bytes, 1)) != 0) return nullptr;
  ++live;
  return memory;
}

void* Checked(void* memory) { return memory != nullptr ? memory : throw std::bad_alloc(); }

void Delete(void* memory) noexcept {
  if (memory != nullptr) --live;
  std::free(memory);
}

}  // namespace

extern "C" int __wrap_posix_memalign(void** memory, size_t alignment, size_t bytes) {
  return Fails() ? ENOMEM : __real_posix_memalign(memory, alignment, bytes);
}

extern "C" void* __wrap_mmap(void* address, size_t bytes, int protection, int flags, int file, off_t offset) {
  return Fails() ? MAP_FAILED : __real_mmap(address, bytes, protection, flags, file, offset);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

// All forms, since a sanitizer has its own of those that would otherwise forward to the first.
void* operator new(size_t bytes) { return Checked(TryNew(bytes)); }
void* operator new[](size_t bytes) { return Checked(TryNew(bytes)); }
void* operator new(size_t bytes, std::align_val_t alignment) { return Checked(TryNew(bytes, alignment)); }
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return TryNew(bytes); }
void* operator new[](size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return TryNew(bytes); }
void operator delete(void* memory) noexcept { Delete(memory); }
void operator delete[](void* memory) noexcept { Delete(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { Delete(memory); }
void operator delete[](void* memory, size_t /*bytes*/) noexcept { Delete(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { Delete(memory); }
void operator delete(void* memory, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept { Delete(memory); }

namespace ortlite::testing {

bool WithFailedAllocation(int64_t index, FunctionRef<void()> work) {
  until_failure = index;
  try {
    work();
  } catch (...) {
    until_failure = -1;
    throw;
  }
  return std::exchange(until_failure, -1) < 0;
}

int64_t LiveAllocations() { return live; }

}  // namespace ortlite::testing
