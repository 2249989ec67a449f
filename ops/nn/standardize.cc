#include "ops/nn/standardize.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/system/allocator.h"
#include "core/system/threads.h"
#include "core/tensor/convert.h"

namespace ortlite {

std::vector<TensorType> StandardizeOp::Infer(const Inputs& inputs) const {
  const Tensor& data = inputs.Typed(0, "the input", kFloatTypes);
  const bool ascending = std::ranges::adjacent_find(axes_, std::greater_equal()) == axes_.end();
  if (!ascending || (!axes_.empty() && (axes_.front() < 0 || axes_.back() >= data.rank()))) {
    Invalid("{} are no ascending axes of shape {}", ToString(Shape(axes_.begin(), axes_.end())),
            ToString(data.shape()));
  }
  return {TypeOf(data)};
}

void StandardizeOp::Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const {
  std::vector<double> values = Widen<double>(inputs[0]);
  const Strides strides = DenseStrides(inputs[0].shape());
  Shape kept = inputs[0].shape();
  std::vector<int64_t> members = {0};  // The offsets of those elements that share statistics.
  for (const int axis : axes_) {
    std::vector<int64_t> longer;
    RequireRoom(std::ssize(members) * kept[axis], sizeof(int64_t));
    longer.reserve(members.size() * kept[axis]);
    for (const int64_t member : members) {
      for (int64_t i = 0; i < kept[axis]; ++i) longer.push_back(member + i * strides[axis]);
    }
    members = std::move(longer);
    kept[axis] = 1;
  }

  const auto count = static_cast<double>(members.size());
  context.threads().ParallelFor(ElementCount(kept), std::ssize(members) * 8, [&](int64_t begin, int64_t end, int) {
    for (int64_t group = begin; group < end; ++group) {
      double* x = &values[OffsetAt(group, kept, strides)];
      double mean = 0;
      if (centred_) {
        for (const int64_t member : members) mean += x[member];
        mean /= count;
      }
      double squares = 0;
      for (const int64_t member : members) squares += (x[member] - mean) * (x[member] - mean);
      const double factor = 1 / std::sqrt(squares / count + epsilon_);
      for (const int64_t member : members) x[member] = (x[member] - mean) * factor;
    }
  });
  Narrow(values, outputs[0]);
}

}  // namespace ortlite
