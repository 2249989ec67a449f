// Where the threads come from that help with a session's loops.
#pragma once

#include <functional>
#include <memory>

#include "core/system/threads.h"

namespace ortlite {

// Its destructor waits for all calls to return. One thread uses it at a time, in the process that made it.
class HelperPool {
 public:
  using Help = std::function<void(int worker)>;

  virtual ~HelperPool() = default;

  // Helpers are the workers from 1 up to this number.
  virtual int size() const = 0;

  // Has another thread call the function for `worker`, once one is free. The last such call has begun.
  virtual void Call(int worker) = 0;
};

// oneTBB's workers, which the whole process shares, so that there are never more of them than cores.
std::unique_ptr<HelperPool> MakeTbbPool(int helpers, HelperPool::Help help);

// Threads of its own, which ThreadSanitizer can follow.
std::unique_ptr<HelperPool> MakePlainPool(int helpers, HelperPool::Help help);

// The platform's choice. On Linux that is oneTBB's pool, or else a plain one in the forks of a process that has
// started oneTBB, where that would hang.
std::unique_ptr<HelperPool> MakeUsualPool(int helpers, HelperPool::Help help);

// Threads::Create with a given kind of pool.
using MakePool = std::unique_ptr<HelperPool>(int helpers, HelperPool::Help help);
std::unique_ptr<Threads> CreateThreads(int count, MakePool* make_pool);

}  // namespace ortlite
