#include "runtime/concurrent_sessions.h"

#include <exception>
#include <mutex>
#include <utility>

#include "core/system/platform.h"

namespace ortlite {

ConcurrentSessions::ConcurrentSessions(Model model, const SessionOptions& options)
    : model_(std::move(model)),
      options_(options),
      streams_(std::make_shared<RandomStreams>(options.seed)),
      fork_depth_(ForkDepth()) {}

ConcurrentSessions::~ConcurrentSessions() { DropInherited(); }

// A parent's sessions may refer to a GPU, which its child cannot reach, so the child never destroys them.
void ConcurrentSessions::DropInherited() {
  Sessions inherited;
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(fork_depth_, ForkDepth()) != ForkDepth()) inherited.swap(idle_);
  }
  for (std::unique_ptr<Session>& session : inherited) session.release()->ReleaseMemory();
}

std::unique_ptr<Session> ConcurrentSessions::Take() {
  DropInherited();
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    std::unique_ptr<Session> session = std::move(idle_.back());
    idle_.pop_back();
    return session;
  }
  const SharedStreamsScope scope(streams_);
  return std::make_unique<Session>(model_, options_);
}

ConcurrentSessions::Sessions ConcurrentSessions::TakeAll() {
  DropInherited();
  const std::lock_guard lock(mutex_);
  return std::exchange(idle_, {});
}

void ConcurrentSessions::GiveBack(std::unique_ptr<Session> session) {
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(session));
}

void ConcurrentSessions::Use(FunctionRef<void(Session&)> work) {
  std::unique_ptr<Session> session = Take();
  try {
    work(*session);
  } catch (...) {
    GiveBack(std::move(session));
    throw;
  }
  GiveBack(std::move(session));
}

void ConcurrentSessions::Synchronize() {
  std::exception_ptr failure;
  for (std::unique_ptr<Session>& session : TakeAll()) {
    try {
      if (!failure) session->Synchronize();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    GiveBack(std::move(session));
  }
  if (failure) std::rethrow_exception(failure);
}

void ConcurrentSessions::Clear() { TakeAll(); }

}  // namespace ortlite
