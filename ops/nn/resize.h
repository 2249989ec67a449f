#pragma once

#include <cstdint>
#include <vector>

#include "core/graph/op.h"
#include "ops/nn/resize_sampler.h"

namespace ortlite {

// A ResizeSampler as a table, which no plan may keep.
struct ResizeAxis {
  int64_t taps = 1;              // With one tap, every weight is 1.
  std::vector<int64_t> sources;  // [output][tap], all inside the input.
  std::vector<double> weights;   // [output][tap]. A tap of weight 0 is skipped, lest an infinity become NaN.
  std::vector<int64_t> outside;  // The outputs that hold the extrapolation value instead.

  // Whether the outputs are anything but the `size` inputs.
  bool Changes(int64_t size) const {
    bool same = taps == 1 && std::ssize(sources) == size;
    for (int64_t index = 0; same && index < size; ++index) same = sources[index] == index;
    return !same;
  }
};

// The base of Resize and Upsample, whose data is input 0.
class ResamplingOp : public TensorOp {
 public:
  // One for each axis of the data. An axis that stays as it is has one tap.
  virtual std::vector<ResizeSampler> Samplers(const Inputs& inputs) const = 0;
  std::vector<ResizeAxis> Axes(const Inputs& inputs) const;
};

}  // namespace ortlite
