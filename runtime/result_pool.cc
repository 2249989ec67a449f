#include "runtime/result_pool.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <list>
#include <utility>

#include "core/error.h"
#include "core/system/fork_safe_mutex.h"
#include "core/tensor/shape.h"

namespace ortlite {
namespace {

constexpr int64_t kLeastBytes = 32 << 10;
constexpr int64_t kLeastSteadyBytes = 2 << 20;  // The heap maps a block anew if it is aligned to a huge page.
constexpr size_t kMostBlocks = 512;
constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();  // During a run on a device.

struct Block {
  std::shared_ptr<void> memory;
  int64_t bytes = 0;
};

// Blocks move between lists without allocating, and are freed outside the lock.
using Blocks = std::list<Block>;

}  // namespace

struct ResultPool::Shelf {
  // Takes the smallest block that is large enough, or else one that is a little too small, or none.
  Blocks Take(int64_t wanted) {
    const std::lock_guard lock(mutex);
    Blocks taken;
    const auto misfit = [&](const Block& block) {
      return std::pair(block.bytes < wanted, std::abs(block.bytes - wanted));
    };
    auto best = blocks.end();
    for (auto block = blocks.begin(); block != blocks.end(); ++block) {
      const bool near = block->bytes / 2 <= wanted && wanted / 2 <= block->bytes;
      if (near && (best == blocks.end() || misfit(*block) < misfit(*best))) best = block;
    }
    if (best == blocks.end()) return taken;
    bytes -= best->bytes;
    taken.splice(taken.end(), blocks, best);
    return taken;
  }

  // Adds blocks, and drops the oldest that pass the limit.
  void Put(Blocks& added) {
    Blocks dropped;
    const std::lock_guard lock(mutex);
    for (const Block& block : added) bytes += block.bytes;
    blocks.splice(blocks.end(), added);
    while (bytes > limit || blocks.size() > kMostBlocks) {
      bytes -= blocks.front().bytes;
      dropped.splice(dropped.end(), blocks, blocks.begin());
    }
  }

  void Limit(int64_t most_bytes) {
    limit = most_bytes;
    Blocks none;
    if (bytes > most_bytes) Put(none);
  }

  ForkSafeMutex mutex;
  Blocks blocks;
  std::atomic<int64_t> bytes = 0;
  std::atomic<int64_t> limit = 0;
};

ResultPool::ResultPool(Device place) : on_device_(place != Device::kCpu), shelf_(std::make_shared<Shelf>()) {
  Release();
}

std::shared_ptr<void> ResultPool::Allocate(int64_t bytes, FunctionRef<std::shared_ptr<void>(int64_t)> allocate) {
  if (bytes < kLeastBytes && !on_device_) return allocate(bytes);
  wanted_ = CheckedAdd(wanted_, bytes);
  if (!recycles_) return allocate(bytes);
  Blocks taken = shelf_->Take(bytes);
  if (taken.empty() || taken.front().bytes < bytes) {
    const int64_t roomy = taken.empty() ? bytes : CheckedAdd(bytes, bytes / 4);
    taken.clear();
    try {
      taken.push_back({allocate(roomy), roomy});
    } catch (const Error&) {
      shelf_->Limit(0);
      return allocate(bytes);
    }
  }
  void* data = taken.front().memory.get();
  return {data, [shelf = std::weak_ptr(shelf_), taken = std::move(taken)](void*) mutable {
            if (const std::shared_ptr<Shelf> alive = shelf.lock()) alive->Put(taken);
            taken.clear();
          }};
}

void ResultPool::FinishRun() {
  recycles_ = recycles_ || (wanted_before_ > 0 && (wanted_ != wanted_before_ || wanted_ >= kLeastSteadyBytes));
  if (recycles_) shelf_->Limit(wanted_ + wanted_ / 2);
  if (on_device_) shelf_->Limit(kNoLimit);
  wanted_before_ = std::exchange(wanted_, 0);
}

int64_t ResultPool::bytes() const { return shelf_->bytes; }

void ResultPool::Release() {
  shelf_->Limit(0);
  wanted_ = wanted_before_ = 0;
  recycles_ = on_device_;
  if (on_device_) shelf_->Limit(kNoLimit);
}

}  // namespace ortlite
