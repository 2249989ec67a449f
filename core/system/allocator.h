// All host memory for tensors, arenas and packed weights comes from here.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace ortlite {

inline constexpr int64_t kAlignment = 64;

// Uninitialized and aligned. Throws if the total would pass what the machine or container has, or the limit of the
// thread's MemoryScope. Once freed it may stay with the process, where the next run finds it without page faults.
std::shared_ptr<void> AllocateHost(int64_t bytes);

// The same for what lasts, such as an arena: a large block goes back to the system when it is freed.
std::shared_ptr<void> AllocateLasting(int64_t bytes);

// Throws unless AllocateHost would now grant `count` items of `item_bytes` each. It goes before memory that a model
// sizes, but that a standard container or another library allocates.
void RequireRoom(int64_t count, int64_t item_bytes);

int64_t HostBytesInUse();

// The host memory of one model and its sessions.
struct MemoryAccount {
  int64_t limit = 0;  // 0 for none.
  std::atomic<int64_t> bytes = 0;
  std::atomic<int64_t> weight_bytes = 0;  // A part of `bytes`.
};

// While it lives, what this thread allocates is charged to an account, until it is freed. It allocates nothing itself.
class MemoryScope {
 public:
  enum class Use : uint8_t { kWork, kWeights };  // Weights always last.

  // `account` must outlive the scope.
  explicit MemoryScope(const std::shared_ptr<MemoryAccount>& account, Use use = Use::kWork);

  // Keeps the account of the scope around it, if there is one.
  explicit MemoryScope(Use use);

  MemoryScope(const MemoryScope&) = delete;
  MemoryScope& operator=(const MemoryScope&) = delete;
  ~MemoryScope();

  std::shared_ptr<MemoryAccount> account() const { return account_ != nullptr ? *account_ : nullptr; }
  Use use() const { return use_; }

 private:
  const MemoryScope* outer_;
  const std::shared_ptr<MemoryAccount>* account_;
  Use use_;
};

}  // namespace ortlite
