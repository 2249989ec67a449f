// LinearAttention, token by token. Threads share the heads.
#include "backends/cpu/attention/linear.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/simd/linear_attention.h"
#include "ops/transformer/linear_attention.h"

namespace ortlite::cpu {
namespace {

using enum LinearAttentionBase::Input;

class LinearAttentionKernel final : public Kernel {
 public:
  LinearAttentionKernel(const Cpu& cpu, const LinearAttentionBase& op, const Operands& operands)
      : advance_(AdvanceStateFor(cpu.isa)),
        batch_(operands.outputs[1].shape()[0]),
        heads_(operands.outputs[1].shape()[1]),
        steps_(operands.outputs[0].shape()[1]) {
    const auto width = [&](size_t input) {
      return input < operands.inputs.size() && operands.inputs[input].present() ? operands.inputs[input].shape()[2] : 0;
    };
    sizes_.rows = operands.outputs[1].shape()[2];
    sizes_.columns = operands.outputs[1].shape()[3];
    sizes_.readers = std::max<int64_t>(width(kQuery) / sizes_.rows / heads_, 1);
    sizes_.scale = static_cast<float>(op.ScaleFor(sizes_.rows));
    sharers_ = heads_ / (width(kKey) / sizes_.rows);
    has_past_ = width(kState) > 0;
    decays_ = width(kDecay) / heads_;
    betas_ = width(kBeta);
    info_.name = "linear_attention float32";
    info_.flops = CheckedMultiply(steps_ * (5 + 2 * sizes_.readers), operands.outputs[1].tensor.size());
    info_.worker_scratch_bytes = ByteCount(DType::kFloat32, sizes_.rows);
  }

  void Run(const KernelContext& context) const override {
    const int64_t cost = steps_ * sizes_.rows * sizes_.columns / 4;
    context.threads().ParallelFor(batch_ * heads_, cost, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t item = begin; item < end; ++item)
        RunHead(context, item, reinterpret_cast<float*>(context.scratch_of(worker)));
    });
  }

 private:
  void RunHead(const KernelContext& context, int64_t item, float* decays) const {
    StateStep step = sizes_;
    const int64_t size = step.rows * step.columns;
    step.present = context.output<float>(1) + item * size;
    step.past = has_past_ ? context.input<float>(kState) + item * size : step.present;
    if (!has_past_) std::fill_n(step.present, size, 0.0F);
    step.decays = decays;
    std::fill_n(decays, step.rows, 1.0F);
    const int64_t first = item / heads_ * steps_;
    for (int64_t token = first; token < first + steps_; ++token) {
      const int64_t slot = token * heads_ + item % heads_;
      for (int64_t row = 0; row < decays_; ++row)
        decays[row] = std::exp(context.input<float>(kDecay)[slot * decays_ + row]);
      if (decays_ == 1) std::fill_n(decays + 1, step.rows - 1, decays[0]);
      step.key = context.input<float>(kKey) + slot / sharers_ * step.rows;
      step.value = context.input<float>(kValue) + slot * step.columns;
      if (betas_ > 0) step.beta = context.input<float>(kBeta) + (betas_ == 1 ? token : slot);
      step.queries = context.input<float>(kQuery) + slot * step.readers / sharers_ * step.rows;
      step.results = context.output<float>() + slot * step.readers * step.columns;
      advance_(step);
      step.past = step.present;
    }
  }

  AdvanceState* advance_;
  int64_t batch_;
  int64_t heads_;
  int64_t steps_;
  StateStep sizes_;  // With what all steps have in common.
  int64_t sharers_;  // The states that share a key.
  bool has_past_;
  int64_t decays_;  // For each head and token: none, one, or one for each row.
  int64_t betas_;   // For each token: none, one, or one for each head.
};

}  // namespace

std::optional<Offer> ConsiderLinearAttention(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* attention = As<LinearAttentionBase>(op);
  if (attention == nullptr || operands.outputs.size() != 2) return std::nullopt;
  Offer offer;
  for (const Operand& output : operands.outputs) {
    if (output.dtype() != DType::kFloat32 || output.tensor.size() == 0) return std::nullopt;
    offer.outputs.push_back(LayoutNeed::Dense(RowMajorOrder(output.rank())));
  }
  for (const Operand& input : operands.inputs)
    offer.inputs.push_back(input.present() ? LayoutNeed::Dense(RowMajorOrder(input.rank())) : LayoutNeed());
  if (operands.inputs.size() > kState && operands.inputs[kState].present()) offer.updates = {-1, kState};
  offer.prepare = [&cpu, attention](const Operands& placed, WeightCache&) {
    return std::make_unique<LinearAttentionKernel>(cpu, *attention, placed);
  };
  return offer;
}

}  // namespace ortlite::cpu
