// A Session serves one thread at a time, so each concurrent run of a model takes one of its own from here.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "ortlite/session.h"
#include "runtime/random_streams.h"

namespace ortlite::python {

class LibraryCall;

// The GIL guards it, so a fork never finds it half changed.
class SessionPool {
 public:
  SessionPool(Model model, const SessionOptions& options);
  SessionPool(const SessionPool&) = delete;
  SessionPool& operator=(const SessionPool&) = delete;
  ~SessionPool();

  const Model& model() const { return model_; }

  // Calls `work` within `call`, which releases the GIL.
  void Use(LibraryCall& call, const std::function<void(Session&)>& work);

  // Ends the idle sessions, and so frees their working memory.
  void Clear();

 private:
  void DropInherited();

  Model model_;
  SessionOptions options_;
  std::shared_ptr<RandomStreams> streams_;      // Of all its sessions, which to the user are one.
  std::vector<std::unique_ptr<Session>> idle_;  // The last one was used last, and has the warmest memory.
  int64_t fork_generation_;
};

}  // namespace ortlite::python
