// The one way in which kernels use threads.
#pragma once

#include <cstdint>
#include <memory>

#include "core/function_ref.h"

namespace ortlite {

class Threads {
 public:
  // Handles items [begin, end). `worker` is below count(), and no two bodies run with the same one at once.
  using Body = FunctionRef<void(int64_t begin, int64_t end, int worker)>;

  // Serial for one thread. Else a pool lends helpers, which treat denormals as the caller does.
  static std::unique_ptr<Threads> Create(int count);

  virtual ~Threads() = default;

  virtual int count() const = 0;

  // Calls `work`. Meanwhile helpers wait longer for the next ParallelFor, which makes that cheaper to start.
  virtual void Enter(FunctionRef<void()> work) = 0;

  // Covers [0, items). `item_cost` is roughly in processor cycles: too little work stays on the calling thread.
  // How the range is cut varies, so no result may depend on it.
  void ParallelFor(int64_t items, int64_t item_cost, Body body);

 private:
  virtual void Share(int64_t items, int64_t grain, Body body) = 0;
};

}  // namespace ortlite
