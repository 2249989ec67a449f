#include "bindings/python/native/session_pool.h"

#include <utility>

#include "bindings/python/native/interpreter.h"

namespace ortlite::python {

SessionPool::SessionPool(Model model, const SessionOptions& options)
    : model_(std::move(model)),
      options_(options),
      streams_(std::make_shared<RandomStreams>(options.seed)),
      fork_generation_(ForkGeneration()) {}

SessionPool::~SessionPool() { DropInherited(); }

// A parent's sessions may refer to a GPU, which its child cannot reach, so the child never destroys them.
void SessionPool::DropInherited() {
  if (std::exchange(fork_generation_, ForkGeneration()) == ForkGeneration()) return;
  for (std::unique_ptr<Session>& session : idle_) session.release()->ReleaseMemory();
  idle_.clear();
}

void SessionPool::Use(LibraryCall& call, const std::function<void(Session&)>& work) {
  DropInherited();
  std::unique_ptr<Session> session;
  if (!idle_.empty()) {
    session = std::move(idle_.back());
    idle_.pop_back();
  }
  const auto run = [&] {
    if (!session) {
      const SharedStreamsScope scope(streams_);
      session = std::make_unique<Session>(model_, options_);
    }
    work(*session);
  };
  try {
    call.Run(std::cref(run));
  } catch (...) {
    if (session) idle_.push_back(std::move(session));
    throw;
  }
  idle_.push_back(std::move(session));
}

void SessionPool::Clear() {
  DropInherited();
  idle_.clear();
}

}  // namespace ortlite::python
