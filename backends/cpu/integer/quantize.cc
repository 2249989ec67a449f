// Conversions between float32 and int8.
#include "ops/quantization/quantize.h"

#include <cmath>

#include "backends/cpu/elementwise/quantization.h"
#include "backends/cpu/integer/int8_form.h"

namespace ortlite::cpu {
namespace {

using Direction = QuantizationOp::Direction;

constexpr int64_t kBlock = 4096;
constexpr int64_t kShortestRun = 64;  // For one scale. Shorter ones are not worth a call each.

// QuantizeLinear and DequantizeLinear. The scales take turns, each for `run` consecutive elements.
class StaticKernel final : public Kernel {
 public:
  StaticKernel(const Cpu& cpu, bool quantizes, const Operands& operands, int64_t run)
      : routines_(IntegerRoutinesFor(cpu.isa)),
        quantizes_(quantizes),
        dtype_((quantizes ? operands.outputs[0] : operands.inputs[0]).dtype()),
        has_zero_(operands.inputs.size() > 2),
        scales_(operands.inputs[1].tensor.size()),
        runs_(operands.inputs[0].tensor.size() / run),
        run_(run) {
    info_.name = fmt::format("{} {}", quantizes ? "quantize" : "dequantize", Name(dtype_));
  }

  void Run(const KernelContext& context) const override {
    const int64_t blocks = CeilDiv(run_, kBlock);
    context.threads().ParallelFor(runs_ * blocks, std::min(run_, kBlock) / 4, [&](int64_t begin, int64_t end, int) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t which = index / blocks % scales_;
        const Int8Form form = FormOf(dtype_, context.input<float>(1)[which], has_zero_ ? ZeroIn(context, 2, which) : 0);
        const int64_t at = index / blocks * run_ + index % blocks * kBlock;
        const int64_t count = std::min(kBlock, run_ - index % blocks * kBlock);
        quantizes_ ? routines_.quantize(context.input<float>(0) + at, context.output<uint8_t>() + at, count, form)
                   : routines_.dequantize(context.input<uint8_t>(0) + at, context.output<float>() + at, count, form);
      }
    });
  }

 private:
  const IntegerRoutines& routines_;
  bool quantizes_;
  DType dtype_;
  bool has_zero_;
  int64_t scales_;
  int64_t runs_;
  int64_t run_;
};

class DynamicKernel final : public Kernel {
 public:
  DynamicKernel(const Cpu& cpu, int64_t size) : routines_(IntegerRoutinesFor(cpu.isa)), size_(size) {
    info_ = {"quantize uint8 dynamic", 0, kAlignment};
  }

  void Run(const KernelContext& context) const override {
    const auto* input = context.input<float>(0);
    const auto range_of = [&](int worker) { return reinterpret_cast<float*>(context.scratch_of(worker)); };
    for (int worker = 0; worker < context.threads().count(); ++worker) std::fill_n(range_of(worker), 2, 0.0F);
    ForEachPart(context, [&](int64_t first, int64_t count, int worker) {
      routines_.widen_range(input + first, count, range_of(worker)[0], range_of(worker)[1]);
    });
    float lowest = 0;
    float highest = 0;
    for (int worker = 0; worker < context.threads().count(); ++worker) {
      lowest = std::min(lowest, range_of(worker)[0]);
      highest = std::max(highest, range_of(worker)[1]);
    }
    const float scale = highest == lowest ? 1 : (highest - lowest) / 255;
    const float origin = -lowest;
    *context.output<float>(1) = scale;
    routines_.quantize(&origin, context.output<uint8_t>(2), 1, {scale});
    const Int8Form form{scale, *context.output<uint8_t>(2)};
    ForEachPart(context, [&](int64_t first, int64_t count, int) {
      routines_.quantize(input + first, context.output<uint8_t>() + first, count, form);
    });
  }

 private:
  void ForEachPart(const KernelContext& context, FunctionRef<void(int64_t, int64_t, int)> visit) const {
    context.threads().ParallelFor(CeilDiv(size_, kBlock), kBlock / 8, [&](int64_t begin, int64_t end, int worker) {
      visit(begin * kBlock, std::min(end * kBlock, size_) - begin * kBlock, worker);
    });
  }

  const IntegerRoutines& routines_;
  int64_t size_;
};

}  // namespace

std::optional<Offer> ConsiderQuantization(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* conversion = As<QuantizationOp>(op);
  if (conversion == nullptr) return std::nullopt;
  const Operand& input = operands.inputs[0];
  LayoutNeed dense = LayoutNeed::Dense(OrderOf(input));
  if (conversion->direction() == Direction::kDynamic) {
    const LayoutNeed scalar = LayoutNeed::Dense({});
    return Offer{{dense}, {dense, scalar, scalar}, {}, [&cpu](const Operands& placed, WeightCache&) {
                   return std::make_unique<DynamicKernel>(cpu, placed.inputs[0].tensor.size());
                 }};
  }
  const bool quantizes = conversion->direction() == Direction::kQuantize;
  const DType real = (quantizes ? input : operands.outputs[0]).dtype();
  const DType quantized = (quantizes ? operands.outputs[0] : input).dtype();
  const bool is_int8 = conversion->IsOrdinary() && real == DType::kFloat32 && operands.inputs[1].dtype() == real &&
                       kInt8Types.Has(quantized);
  if (!is_int8) return OfferQuantizationProgram(cpu, *conversion, operands);
  int64_t run = input.tensor.size();
  if (operands.inputs[1].tensor.size() > 1) {
    run = ElementCount(input.shape(), NormalizeAxis(conversion->axis(), input.rank()) + 1, input.rank());
    dense = LayoutNeed::Dense(RowMajorOrder(input.rank()));
    if (run < kShortestRun || !dense.MetBy(input.shape(), input.strides))
      return OfferQuantizationProgram(cpu, *conversion, operands);
  }
  Offer offer{{dense}, {dense}, {}, [&cpu, quantizes, run](const Operands& placed, WeightCache&) {
                return std::make_unique<StaticKernel>(cpu, quantizes, placed, run);
              }};
  for (size_t index = 1; index < operands.inputs.size(); ++index) {
    offer.inputs.push_back(LayoutNeed::Dense(RowMajorOrder(operands.inputs[index].rank())));
  }
  return offer;
}

}  // namespace ortlite::cpu
