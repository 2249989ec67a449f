#include "core/system/allocator.h"

#include <limits>
#include <string>
#include <utility>

#include "core/error.h"
#include "core/system/platform.h"

namespace ortlite {
namespace {

// Smaller blocks are not worth a mapping of their own.
constexpr int64_t kLeastMappedBytes = 128 << 10;

std::atomic<int64_t> bytes_in_use{0};
thread_local const MemoryScope* current_scope = nullptr;

std::string Amount(int64_t bytes) {
  if (bytes < (1 << 20)) return fmt::format("{} bytes", bytes);
  return fmt::format("{:.1f} MiB", static_cast<double>(bytes) / (1 << 20));
}

void RequireRoomOnMachine(int64_t bytes) {
  // Finding the limit reads files, which a small model need not wait for.
  constexpr int64_t kAlwaysAvailable = int64_t{16} << 20;
  const int64_t in_use = bytes_in_use.load();
  if (bytes > kAlwaysAvailable - in_use && bytes > AvailableMemoryBytes() - in_use) {
    Fail(ErrorKind::kOutOfMemory, "not enough memory: {} MiB more are needed, with {} of {} MiB in use", bytes >> 20,
         in_use >> 20, AvailableMemoryBytes() >> 20);
  }
}

void RequireRoomIn(const MemoryAccount& account, int64_t in_use, int64_t bytes) {
  if (account.limit > 0 && bytes > account.limit - in_use) {
    Fail(ErrorKind::kOutOfMemory, "the memory limit of {} is too low: {} more are needed, with {} in use",
         Amount(account.limit), Amount(bytes), Amount(in_use));
  }
}

// Frees a block, and takes it off the books.
struct Charge {
  std::shared_ptr<MemoryAccount> account;
  int64_t bytes = 0;
  bool weights = false;
  bool mapped = false;

  void Book() const {
    RequireRoomOnMachine(bytes);
    if (account != nullptr) {
      int64_t before = account->bytes.load();
      do {
        RequireRoomIn(*account, before, bytes);
      } while (!account->bytes.compare_exchange_weak(before, before + bytes));
      if (weights) account->weight_bytes += bytes;
    }
    bytes_in_use += bytes;
  }

  void operator()(void* memory) const {
    if (memory != nullptr) mapped ? UnmapPages(memory, bytes) : FreeAligned(memory);
    bytes_in_use -= bytes;
    if (account == nullptr) return;
    account->bytes -= bytes;
    if (weights) account->weight_bytes -= bytes;
  }
};

std::shared_ptr<void> Allocate(int64_t bytes, bool lasting) {
  Charge charge{.bytes = bytes};
  if (current_scope != nullptr) {
    charge.account = current_scope->account();
    charge.weights = current_scope->use() == MemoryScope::Use::kWeights;
  }
  charge.mapped = (lasting || charge.weights) && bytes >= kLeastMappedBytes;
  charge.Book();
  void* address = charge.mapped ? MapPages(bytes) : AllocateAligned(bytes);
  std::shared_ptr<void> memory(address, std::move(charge));
  if (address == nullptr) Fail(ErrorKind::kOutOfMemory, "not enough memory: the system refused {} bytes", bytes);
  return memory;
}

}  // namespace

std::shared_ptr<void> AllocateHost(int64_t bytes) { return Allocate(bytes, false); }

std::shared_ptr<void> AllocateLasting(int64_t bytes) { return Allocate(bytes, true); }

void RequireRoom(int64_t count, int64_t item_bytes) {
  constexpr int64_t kNegligible = 16 << 10;
  int64_t bytes = 0;
  if (__builtin_mul_overflow(count, item_bytes, &bytes)) bytes = std::numeric_limits<int64_t>::max();
  if (bytes <= kNegligible) return;
  RequireRoomOnMachine(bytes);
  const std::shared_ptr<MemoryAccount> account = current_scope != nullptr ? current_scope->account() : nullptr;
  if (account != nullptr) RequireRoomIn(*account, account->bytes.load(), bytes);
}

int64_t HostBytesInUse() { return bytes_in_use.load(); }

MemoryScope::MemoryScope(const std::shared_ptr<MemoryAccount>& account, Use use)
    : outer_(std::exchange(current_scope, this)), account_(&account), use_(use) {}

MemoryScope::MemoryScope(Use use)
    : outer_(std::exchange(current_scope, this)), account_(outer_ != nullptr ? outer_->account_ : nullptr), use_(use) {}

MemoryScope::~MemoryScope() { current_scope = outer_; }

}  // namespace ortlite
