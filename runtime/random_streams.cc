#include "runtime/random_streams.h"

#include <random>
#include <utility>

#include "core/system/platform.h"

namespace ortlite {
namespace {

thread_local const SharedStreamsScope* current_scope = nullptr;

}  // namespace

uint64_t RandomStreams::NextSeed() {
  const std::lock_guard lock(mutex_);
  if (!predictable_ && seeded_at_depth_ != ForkDepth()) {
    state_ = std::random_device()();
    seeded_at_depth_ = ForkDepth();
  }
  std::mt19937_64 stream(state_);
  state_ = stream();
  return stream();
}

uint64_t RandomStreams::NextDraw(const void* stream) {
  const std::lock_guard lock(mutex_);
  return draws_[stream]++;
}

SharedStreamsScope::SharedStreamsScope(std::shared_ptr<RandomStreams> streams)
    : outer_(std::exchange(current_scope, this)), streams_(std::move(streams)) {}

SharedStreamsScope::~SharedStreamsScope() { current_scope = outer_; }

std::shared_ptr<RandomStreams> SharedStreamsScope::CurrentOrNew(std::optional<uint64_t> seed) {
  return current_scope != nullptr ? current_scope->streams_ : std::make_shared<RandomStreams>(seed);
}

}  // namespace ortlite
