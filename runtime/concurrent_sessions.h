// A Session serves one thread at a time. For a binding whose sessions any thread may run, each concurrent run takes one
// of its own from here.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/function_ref.h"
#include "core/system/fork_safe_mutex.h"
#include "ortlite/session.h"
#include "runtime/random_streams.h"

namespace ortlite {

// Safe between threads, and across a fork.
class ConcurrentSessions {
 public:
  ConcurrentSessions(Model model, const SessionOptions& options);
  ConcurrentSessions(const ConcurrentSessions&) = delete;
  ConcurrentSessions& operator=(const ConcurrentSessions&) = delete;
  ~ConcurrentSessions();

  const Model& model() const { return model_; }

  // Calls `work` with an idle session, or with a new one.
  void Use(FunctionRef<void(Session&)> work);

  // Waits for what the idle sessions have enqueued, and throws an error that one has met.
  void Synchronize();

  // Ends the idle sessions, and so frees their working memory.
  void Clear();

 private:
  using Sessions = std::vector<std::unique_ptr<Session>>;

  void DropInherited();
  std::unique_ptr<Session> Take();
  Sessions TakeAll();
  void GiveBack(std::unique_ptr<Session> session);

  Model model_;
  SessionOptions options_;
  std::shared_ptr<RandomStreams> streams_;  // Of all its sessions, which to the user are one.
  ForkSafeMutex mutex_;
  Sessions idle_;  // The last one was used last, and has the warmest memory.
  int64_t fork_depth_;
};

}  // namespace ortlite
