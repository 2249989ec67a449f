#include "ops/math/runs.h"

#include "core/tensor/layout.h"
#include "core/tensor/shape.h"

namespace ortlite {

void ForEachRun(const Shape& shape, const std::vector<Shape>& operands, FunctionRef<void(const Run&)> visit) {
  if (ElementCount(shape) == 0) return;
  std::vector<Strides> strides;
  strides.reserve(operands.size());
  for (const Shape& operand : operands) strides.push_back(BroadcastStrides(operand, shape));
  const LoopNest nest = Coalesce(shape, RowMajorOrder(static_cast<int>(shape.size())), strides);

  const int64_t row_length = nest.sizes.back();
  std::vector<int64_t> row(nest.sizes.size() - 1);
  Run run;
  do {
    for (int64_t column = 0; column < row_length; column += run.count) {
      run.count = std::min(kLongestRun, row_length - column);
      for (size_t operand = 0; operand < operands.size(); ++operand) {
        const int64_t step = nest.strides[operand].back() == 0 ? 0 : 1;
        run.operands[operand] = {OffsetOf(row, nest.strides[operand]) + column * step, step};
      }
      visit(run);
      run.first += run.count;
    }
  } while (NextIndex(row, nest.sizes));
}

}  // namespace ortlite
