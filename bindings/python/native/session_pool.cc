#include "bindings/python/native/session_pool.h"

#include <exception>
#include <utility>

#include "bindings/python/native/interpreter.h"
#include "ortlite/device.h"

namespace ortlite::python {
namespace {

// Enough to keep a card busy, and few enough that their tensors do not fill it.
constexpr size_t kMostEnqueuedRuns = 16;

}  // namespace

SessionPool::SessionPool(Model model, const SessionOptions& options, std::optional<Gpu> gpu)
    : gpu_(gpu), sessions_(std::move(model), options), fork_generation_(ForkGeneration()) {}

SessionPool::~SessionPool() { DropInherited(); }

// A parent's runs refer to a GPU, which its child cannot reach, so the child never destroys them.
void SessionPool::DropInherited() {
  if (std::exchange(fork_generation_, ForkGeneration()) == ForkGeneration() || !gpu_) return;
  static_cast<void>(new std::pair(std::exchange(enqueued_, {}), std::exchange(free_markers_, {})));
}

void SessionPool::Use(LibraryCall& call, const std::function<void(Session&)>& work) {
  DropInherited();
  const auto run = [&] { sessions_.Use(work); };
  call.Run(std::cref(run));
}

std::shared_ptr<void> SessionPool::MakeRoomToEnqueue() {
  DropInherited();
  if (enqueued_.size() >= kMostEnqueuedRuns) {
    const EnqueuedRun oldest = std::move(enqueued_.front());
    enqueued_.pop_front();
    LibraryCall().Run([&] { WaitForGpu(gpu_->device_id, oldest.marker.get()); });
    return oldest.marker;
  }
  if (free_markers_.empty()) return nullptr;
  std::shared_ptr<void> marker = std::move(free_markers_.back());
  free_markers_.pop_back();
  return marker;
}

void SessionPool::Synchronize() {
  DropInherited();
  if (!gpu_) return;
  const std::deque<EnqueuedRun> runs = std::exchange(enqueued_, {});
  std::exception_ptr failure;
  try {
    LibraryCall().Run([&] {
      // The session that a run went to may be busy on another thread.
      for (const EnqueuedRun& run : runs) WaitForGpu(gpu_->device_id, run.marker.get());
      sessions_.Synchronize();
    });
  } catch (...) {
    failure = std::current_exception();
  }
  for (const EnqueuedRun& run : runs) free_markers_.push_back(run.marker);
  if (failure) std::rethrow_exception(failure);
}

void SessionPool::Clear() {
  Synchronize();
  sessions_.Clear();
}

}  // namespace ortlite::python
