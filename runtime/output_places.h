// onnxruntime's clients give outputs tensors that Session::RunInto refuses. A binding has the run return those outputs,
// and copies them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ortlite/session.h"

namespace ortlite {

// A scalar and a list of one element, which may stand for each other.
inline bool IsSingle(const Tensor& tensor) { return tensor.size() == 1 && tensor.rank() <= 1; }

class OutputPlaces {
 public:
  explicit OutputPlaces(std::span<const NamedValue> inputs);

  // Whether the run can write an output straight into `place`, which then counts as taken. On the host it cannot if
  // that IsSingle, or overlaps a taken place, or overlaps an input without being its very memory.
  bool Take(const Tensor& place);

 private:
  struct Extent {
    uintptr_t begin;
    uintptr_t end;
    bool is_input;
  };

  static Extent ExtentOf(const Tensor& tensor, bool is_input);

  std::vector<Extent> extents_;
};

}  // namespace ortlite
