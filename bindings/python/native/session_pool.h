// The sessions of a model, and the runs that they have left on a GPU.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "bindings/python/native/values.h"
#include "ortlite/session.h"
#include "runtime/concurrent_sessions.h"

namespace ortlite::python {

class LibraryCall;

// The GIL guards it, so a fork never finds it half changed.
class SessionPool {
 public:
  struct Gpu {
    int device_id = 0;
    std::optional<void*> stream;  // The caller's, for the runs that name none.
  };

  // A run that the card may still be busy with. Python would free its tensors as soon as the caller lets go of them.
  struct EnqueuedRun {
    Lender arguments;
    std::shared_ptr<void> marker;  // A stream of ours that follows the run, and may outlive the caller's.
  };

  SessionPool(Model model, const SessionOptions& options, std::optional<Gpu> gpu);
  SessionPool(const SessionPool&) = delete;
  SessionPool& operator=(const SessionPool&) = delete;
  ~SessionPool();

  const Model& model() const { return sessions_.model(); }
  const std::optional<Gpu>& gpu() const { return gpu_; }

  // Calls `work` within `call`, which releases the GIL.
  void Use(LibraryCall& call, const std::function<void(Session&)>& work);

  // Waits for the oldest run if many are remembered, and lets go of it. Returns a marker that is free, or null.
  std::shared_ptr<void> MakeRoomToEnqueue();
  void Remember(EnqueuedRun run) { enqueued_.push_back(std::move(run)); }

  // Waits for the enqueued runs, and throws an error that one has met.
  void Synchronize();

  // Ends the idle sessions, and so frees their working memory.
  void Clear();

 private:
  void DropInherited();

  std::optional<Gpu> gpu_;
  std::deque<EnqueuedRun>
      enqueued_;  // Before `sessions_`, so that it ends after the sessions, which wait for their work.
  std::vector<std::shared_ptr<void>> free_markers_;
  ConcurrentSessions sessions_;
  int64_t fork_generation_;
};

}  // namespace ortlite::python
