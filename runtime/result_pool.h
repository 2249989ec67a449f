// Memory for results that leave a segment.
#pragma once

#include <cstdint>
#include <memory>

#include "core/function_ref.h"
#include "ortlite/tensor.h"

namespace ortlite {

// The heap serves small results of a steady size well. But a large one, or one that grows as a decoder's cache does,
// gets new pages in each run, which costs more than computing it. Once two runs show that, dead results come back here.
// On a device they always do, since freeing memory there waits for all its work.
class ResultPool {
 public:
  explicit ResultPool(Device place);

  // `allocate` makes a new block. One may outlive the pool, and die on any thread.
  std::shared_ptr<void> Allocate(int64_t bytes, FunctionRef<std::shared_ptr<void>(int64_t)> allocate);

  // The pool keeps at most one and a half times what that run took.
  void FinishRun();

  // Any thread may ask.
  int64_t bytes() const;

  void Release();

 private:
  struct Shelf;

  bool on_device_;
  std::shared_ptr<Shelf> shelf_;
  int64_t wanted_ = 0;  // By this run so far.
  int64_t wanted_before_ = 0;
  bool recycles_ = false;
};

}  // namespace ortlite
