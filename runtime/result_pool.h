// Memory for results that leave a segment.
#pragma once

#include <cstdint>
#include <memory>

namespace ortlite {

// The heap serves small results of a steady size well. But a large one, or one that grows as a decoder's cache does,
// gets new pages in each run, which costs more than computing it. Once two runs show that, dead results come back here.
class ResultPool {
 public:
  ResultPool();

  // The block may outlive the pool, and die on any thread.
  std::shared_ptr<void> Allocate(int64_t bytes);

  // From then on the pool holds at most one and a half times what that run took.
  void FinishRun();

  // Any thread may ask.
  int64_t bytes() const;

  void Release();

 private:
  struct Shelf;

  std::shared_ptr<Shelf> shelf_;
  int64_t wanted_ = 0;  // By this run so far.
  int64_t wanted_before_ = 0;
  bool recycles_ = false;
};

}  // namespace ortlite
