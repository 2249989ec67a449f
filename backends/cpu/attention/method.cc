#include "backends/cpu/attention/method.h"

namespace ortlite::cpu {

AttentionProblem::AttentionProblem(const AttentionOp& op, const Operands& operands)
    : scale(op.scale),
      zeroes_nan(op.zeroes_nan),
      depth(operands.inputs[kQueries].shape().back()),
      keys(operands.inputs[kKeys].shape().back()) {
  const Shape& shape = operands.outputs[0].shape();
  output = {{shape.begin(), shape.end() - 2}, operands.outputs[0].strides};
  heads = ElementCount(output.heads);
  queries = shape[output.heads.size()];
  width = shape.back();
  for (const Operand& input : operands.inputs) {
    HeadLayout& layout = inputs.emplace_back(HeadLayout{op.heads[inputs.size()]});
    Shape whole = layout.heads;
    whole.insert(whole.end(), {queries, keys});
    layout.strides = BroadcastStrides(input.shape(), input.strides, whole);
  }
}

StridedMatrix AttentionProblem::MatrixOf(const KernelContext& context, int input, int64_t head, int64_t row) const {
  const auto* data = context.input<float>(input);
  if (data == nullptr) return {};
  const HeadLayout& layout = inputs[input];
  return {data + layout.OffsetOf(head, row), layout.row_stride(), layout.strides.back()};
}

Rows AttentionProblem::OutputOf(const KernelContext& context, int64_t head, int64_t row) const {
  return {context.output<float>() + output.OffsetOf(head, row), output.row_stride()};
}

float AttentionProblem::ScaleOf(const KernelContext& context, int64_t head) const {
  const float* factor = MatrixOf(context, AttentionOp::kFactor, head).data;
  return factor == nullptr ? scale : scale * *factor;
}

}  // namespace ortlite::cpu
