#include "core/allocator.h"

#include <atomic>

#include "core/error.h"
#include "core/platform.h"

namespace ortlite {
namespace {

std::atomic<int64_t> bytes_in_use{0};

}  // namespace

std::shared_ptr<void> AllocateHost(int64_t bytes) {
  // Finding the limit reads files, which a small model need not wait for.
  constexpr int64_t kAlwaysAvailable = int64_t{16} << 20;
  const int64_t in_use = bytes_in_use.load();
  if (bytes > kAlwaysAvailable - in_use && bytes > AvailableMemoryBytes() - in_use) {
    Fail(ErrorKind::kOutOfMemory, "not enough memory: {} MiB more are needed, with {} of {} MiB in use", bytes >> 20,
         in_use >> 20, AvailableMemoryBytes() >> 20);
  }
  void* memory = AllocateAligned(bytes);
  if (memory == nullptr) Fail(ErrorKind::kOutOfMemory, "not enough memory: the system refused {} bytes", bytes);
  bytes_in_use += bytes;
  return {memory, [bytes](void* released) {
            FreeAligned(released, bytes);
            bytes_in_use -= bytes;
          }};
}

int64_t HostBytesInUse() { return bytes_in_use.load(); }

}  // namespace ortlite
