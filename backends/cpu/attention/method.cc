#include "backends/cpu/attention/method.h"

#include <cmath>
#include <numeric>

namespace ortlite::cpu {
namespace {

using enum AttentionOp::Input;

// How many consecutive heads have the same matrix.
int64_t Repeats(const AttentionProblem::HeadLayout& layout) {
  int64_t count = 1;
  for (size_t axis = layout.heads.size(); axis-- > 0 && (layout.heads[axis] == 1 || layout.strides[axis] == 0);)
    count *= layout.heads[axis];
  return count;
}

}  // namespace

float AttentionHead::WithSink(float sum, float largest) const {
  constexpr float kLargestTotal = 1e30F;
  if (sink == kHiddenScore || !(sum > 0)) return sum;
  const float total = sum + kWeightScale * std::exp(sink - largest);
  return total < kLargestTotal ? total : std::numeric_limits<float>::quiet_NaN();
}

AttentionProblem::AttentionProblem(const AttentionOp& attention, const Operands& operands)
    : op(attention), depth(operands.inputs[kQueries].shape().back()), keys(operands.inputs[kKeys].shape().back()) {
  const Shape& shape = operands.outputs[0].shape();
  output = {{shape.begin(), shape.end() - 2}, operands.outputs[0].strides};
  group_size = heads = ElementCount(output.heads);
  queries = shape[output.heads.size()];
  width = shape.back();
  inputs.resize(operands.inputs.size());
  for (int index = 0; index < std::ssize(inputs); ++index) {
    const Operand& input = operands.inputs[index];
    if (!input.present()) continue;
    const Shape& own_heads = op.HeadsOf(index, output.heads);
    Shape whole = own_heads;
    whole.insert(whole.end(), {queries, keys});
    inputs[index] = {own_heads, BroadcastStrides(input.shape(), input.strides, whole), input.dtype()};
    if (index == kKeys || index == kValues || index == kOffsets || index == kLengths)
      group_size = std::gcd(group_size, Repeats(inputs[index]));
  }
}

AttentionHead AttentionProblem::HeadAt(const KernelContext& context, int64_t index) const {
  // Null for an absent input.
  const auto first = [&]<typename T>(int input, T /*type*/) {
    const T* data = context.input<T>(input);
    return data == nullptr ? nullptr : data + inputs[input].OffsetOf(index);
  };
  const auto matrix = [&](int input) {
    return StridedMatrix{first(input, float{}), inputs[input].row_stride(), inputs[input].column_stride()};
  };
  AttentionHead head{.queries = matrix(kQueries),
                     .keys = matrix(kKeys),
                     .values = matrix(kValues),
                     .output = {context.output<float>() + output.OffsetOf(index), output.row_stride()},
                     .bounds = op.BoundsOf(first(kOffsets, int64_t{}), first(kLengths, int64_t{}), keys),
                     .scale = static_cast<float>(op.scale)};
  head.seen_keys = head.KeysOf({0, queries});
  if (const float* factor = first(kFactor, float{})) head.scale *= *factor;
  if (const float* sink = first(kSinks, float{})) head.sink = *sink;
  for (int input = kFirstMask; input < std::ssize(inputs); ++input) {
    const bool flags = inputs[input].dtype == DType::kBool;
    head.masks[input - kFirstMask] = {flags ? nullptr : first(input, float{}),
                                      flags ? first(input, uint8_t{}) : nullptr, inputs[input].row_stride(),
                                      inputs[input].column_stride()};
  }
  return head;
}

}  // namespace ortlite::cpu
