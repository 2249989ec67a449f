#include "backends/cpu/integer/output.h"

#include <algorithm>

namespace ortlite::cpu {

IntegerOutput::IntegerOutput(const Cpu& cpu, const IntegerProductOp& op, const Operands& operands)
    : channels_(operands.outputs[0].shape()[op.channel_axes[0]]),
      dtype_(operands.outputs[0].dtype()),
      element_bytes_(BitWidth(dtype_) / 8),
      fed_scales_(operands.inputs[IntegerProductOp::kScale].present()
                      ? operands.inputs[IntegerProductOp::kScale].tensor.size()
                      : 0),
      epilogue_(cpu.simd, op.epilogue, channels_),
      sum_bias_(op.sum_bias),
      scale_(Padded(op.epilogue.scale)),
      bias_(Padded(op.epilogue.bias)) {
  if (!sum_bias_.empty()) sum_bias_.resize(channels_ + kMostLanes, 0);
  store_.factor = op.sum_scale;
  store_.epilogue = epilogue_.InRegisters();
  store_.pitch = cpu.simd.panel_columns;
  store_.output_pitch = channels_;
  if (op.result) PrepareInt8(op, *op.result, operands.inputs[EpilogueOp::kResidual].dtype());
  const IntegerRoutines& routines = IntegerRoutinesFor(cpu.isa);
  store_routine_ = dtype_ == DType::kFloat32 ? routines.store_float32
                   : dtype_ == DType::kInt32 ? routines.store_int32
                                             : routines.store_int8;
}

// The result's scale goes into the epilogue's, and its range into the clamp.
void IntegerOutput::PrepareInt8(const IntegerProductOp& op, const Quantization& result, DType own_type_if_added) {
  scale_.resize(channels_ + kMostLanes, 1);
  for (float& scale : scale_) scale /= result.scale;
  for (float& bias : bias_) bias /= result.scale;
  const Int8Form own = FormOf(op.addition ? own_type_if_added : dtype_, 1, result.zero);
  const auto lowest = static_cast<float>(-own.zero_point);
  RegisterEpilogue& epilogue = store_.epilogue;
  const bool clamps = epilogue.activation == RegisterEpilogue::Activation::kClamp;
  epilogue.low = clamps ? std::clamp(epilogue.low / result.scale, lowest, lowest + 255) : lowest;
  epilogue.high = clamps ? std::clamp(epilogue.high / result.scale, lowest, lowest + 255) : lowest + 255;
  store_.output_form = own;
  if (!op.addition) return;
  store_.own_shift = result.zero - op.addition->own.zero;
  store_.own_scale = op.addition->own.scale;
  store_.addend_form = FormOf(own_type_if_added, op.addition->residual.scale, op.addition->residual.zero);
  store_.output_form = FormOf(dtype_, op.addition->total.scale, op.addition->total.zero);
}

void IntegerOutput::Prefetch(const KernelContext& context, Place place, int64_t channel, Product& product) const {
  // A token reads each once, so they come from memory like the weights.
  for (int64_t column = channel; column < channel + product.columns; column += kMostLanes) {
    if (!scale_.empty()) __builtin_prefetch(&scale_[column]);
    if (!bias_.empty()) __builtin_prefetch(&bias_[column]);
  }
  if (element_bytes_ == 1 || place.offsets != nullptr) return;
  product.addend = {context.output<float>() + place.start + channel, channels_};
  product.fetch_output = true;
}

Sums IntegerOutput::Panel(const KernelContext& context, Place place, int64_t channel) const {
  const int64_t offset = (place.start + channel) * element_bytes_;
  const auto* residual = context.input<std::byte>(EpilogueOp::kResidual);
  Sums sums = store_;
  if (!sum_bias_.empty()) sums.biases = &sum_bias_[channel];
  if (fed_scales_ == 1) sums.factor = *context.input<float>(IntegerProductOp::kScale);
  if (fed_scales_ > 1) sums.factors = context.input<float>(IntegerProductOp::kScale) + channel;
  sums.epilogue.scale = DataOrNull(scale_);
  sums.epilogue.bias = DataOrNull(bias_);
  sums.epilogue = sums.epilogue.From(channel);
  sums.output = context.output<std::byte>() + offset;
  sums.addend = residual == nullptr ? nullptr : residual + offset;
  sums.row_offsets = place.offsets;
  return sums;
}

void IntegerOutput::Finish(const KernelContext& context, Place place, int64_t rows, Range channels) const {
  if (!epilogue_.has_second_pass()) return;
  epilogue_.SecondPass({context.output<float>() + place.start + channels.begin, channels_, place.offsets}, rows,
                       channels.size());
}

}  // namespace ortlite::cpu
