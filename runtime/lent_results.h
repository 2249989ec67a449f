// The device memory of results that the caller holds.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>

#include "ortlite/tensor.h"

namespace ortlite {

// The caller may let go of a result while its own kernels are still to read it: on the stream of the run that made it,
// or on any stream if that run had none. So that memory is held back from the pool until a run follows those kernels.
class LentResults {
 public:
  // As SharedDeviceBackend::IdOf gives it, or nothing for a run without a stream.
  using Stream = std::optional<uint64_t>;

  struct Block {
    std::shared_ptr<void> memory;
    Stream stream;
    int passed_over = 0;  // By runs on other streams, since it came back.
  };

  // Their memory goes to its pool when the list is destroyed.
  using Blocks = std::list<Block>;

  LentResults();

  // Gives what has come back and may be used behind this stream. A run without one must follow all work, and gets all.
  Blocks StartRun(Stream stream);

  // The same elements, under an owner that may outlive this and die on any thread.
  Tensor Lend(const Tensor& result);

  // Whether that run has left a block whose stream seems not to come again.
  bool has_stranded() const { return has_stranded_; }

  // All that has come back so far.
  Blocks TakeReturned();

 private:
  struct Returned;
  std::shared_ptr<Returned> returned_;
  Stream stream_;  // Of the run that is under way.
  bool has_stranded_ = false;
};

}  // namespace ortlite
