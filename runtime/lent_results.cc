#include "runtime/lent_results.h"

#include <mutex>
#include <utility>

#include "core/system/fork_safe_mutex.h"

namespace ortlite {
namespace {

// Each of these runs may leave results of its own behind, and to free them waits for the whole card.
constexpr int kMostPassedOver = 8;

}  // namespace

struct LentResults::Returned {
  ForkSafeMutex mutex;
  Blocks blocks;
};

LentResults::LentResults() : returned_(std::make_shared<Returned>()) {}

LentResults::Blocks LentResults::StartRun(Stream stream) {
  stream_ = stream;
  has_stranded_ = false;
  Blocks usable;
  const std::lock_guard lock(returned_->mutex);
  Blocks& blocks = returned_->blocks;
  for (auto next = blocks.begin(); next != blocks.end();) {
    const auto block = next++;
    if (!stream || block->stream == stream_) {
      usable.splice(usable.end(), blocks, block);
    } else if (++block->passed_over > kMostPassedOver) {
      has_stranded_ = true;
    }
  }
  return usable;
}

Tensor LentResults::Lend(const Tensor& result) {
  // A list, so that giving it back allocates nothing.
  const auto give_back = [returned = std::weak_ptr(returned_),
                          block = Blocks{{result.owner(), stream_}}](void*) mutable {
    if (const std::shared_ptr<Returned> alive = returned.lock()) {
      const std::lock_guard lock(alive->mutex);
      alive->blocks.splice(alive->blocks.end(), block);
    }
    block.clear();
  };
  return Tensor::Borrow(result.dtype(), result.shape(), result.data(), result.device(),
                        std::shared_ptr<void>(result.owner().get(), give_back));
}

LentResults::Blocks LentResults::TakeReturned() {
  const std::lock_guard lock(returned_->mutex);
  return std::exchange(returned_->blocks, {});
}

}  // namespace ortlite
