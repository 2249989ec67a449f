// Signals that come from a few numbers: noise and ramps. Any part can be made without those before it.
#include <cmath>

#include "backends/cpu/signal/signal.h"
#include "backends/cpu/simd/signal_f64.h"
#include "ops/math/random.h"
#include "ops/tensor/positional.h"

namespace ortlite::cpu {
namespace {

// The very numbers of the reference.
class NoiseKernel final : public Kernel {
 public:
  // A random operator lives as long as its model, since its address names its stream.
  NoiseKernel(const Cpu& cpu, const DrawingOp& op, int64_t size)
      : simd_(SignalRoutinesFor(cpu.isa)), op_(op), distribution_(op.DistributionOf(DType::kFloat32)), size_(size) {
    info_.name = "random float32";
  }

  void Run(const KernelContext& context) const override {
    const Generator start = op_.Start(context.run);
    context.threads().ParallelFor(CeilDiv(size_, kBatch), 8 * kBatch, [&](int64_t begin, int64_t end, int) {
      for (int64_t first = begin * kBatch; first < std::min(end * kBatch, size_); first += kBatch) {
        const std::span<float> output(context.output<float>() + first, std::min(kBatch, size_ - first));
        const bool in_vectors = distribution_.kind == Distribution::Kind::kNormal && simd_.box_muller != nullptr;
        in_vectors ? DrawNormal(Skipped(start, first), output) : Draw(Skipped(start, first), output);
      }
    });
  }

 private:
  static constexpr int64_t kBatch = 256;

  Generator Skipped(Generator generator, int64_t elements) const {
    generator.Skip(elements * distribution_.numbers_per_draw());
    return generator;
  }

  void Draw(Generator generator, std::span<float> output) const {
    const Distribution distribution = distribution_;
    for (float& value : output) value = static_cast<float>(distribution.Draw(generator, 0));
  }

  void DrawNormal(const Generator& start, std::span<float> output) const {
    const int64_t count = RoundUp(std::ssize(output), simd_.lanes);
    std::array<std::array<double, kBatch>, 2> uniform;
    Generator generator = start;
    for (int64_t i = 0; i < count; ++i) {
      uniform[0][i] = generator.Uniform();
      uniform[1][i] = generator.Uniform();
    }
    std::array<float, kBatch> values;
    const bool doubts = simd_.box_muller(uniform[0].data(), uniform[1].data(), distribution_.offset,
                                         distribution_.scale, values.data(), count);
    std::copy_n(values.begin(), output.size(), output.begin());
    for (int64_t i = 0; doubts && i < std::ssize(output); ++i) {
      if (std::isnan(output[i])) Draw(Skipped(start, i), output.subspan(i, 1));
    }
  }

  const SignalRoutines& simd_;
  const DrawingOp& op_;
  Distribution distribution_;
  int64_t size_;
};

// Unsigned, so that it wraps.
template <typename Integer>
class RangeKernel final : public Kernel {
 public:
  explicit RangeKernel(const Operand& output) : size_(output.tensor.size()) {
    info_.name = fmt::format("range {}", Name(output.dtype()));
  }

  void Run(const KernelContext& context) const override {
    context.threads().ParallelFor(size_, 1, [&](int64_t begin, int64_t end, int) {
      constexpr int64_t kGroup = 8;  // The compiler makes vectors only of a loop whose length it knows.
      const Integer delta = *context.input<Integer>(2);
      Integer value = *context.input<Integer>(0) + static_cast<Integer>(begin) * delta;
      std::array<Integer, kGroup> steps;
      for (int64_t i = 0; i < kGroup; ++i) steps[i] = static_cast<Integer>(i) * delta;
      Integer* output = context.output<Integer>();
      for (; begin + kGroup <= end; begin += kGroup, value += static_cast<Integer>(kGroup) * delta) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < kGroup; ++i) output[begin + i] = value + steps[i];
      }
      for (; begin < end; ++begin, value += delta) output[begin] = value;
    });
  }

 private:
  int64_t size_;
};

LayoutNeed RowMajor(const Operand& operand) { return LayoutNeed::Dense(RowMajorOrder(operand.rank())); }

}  // namespace

std::optional<Offer> ConsiderNoise(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* drawing = As<DrawingOp>(op);
  if (drawing == nullptr || operands.outputs[0].dtype() != DType::kFloat32 ||
      drawing->DistributionOf(DType::kFloat32).kind == Distribution::Kind::kBernoulli) {
    return std::nullopt;
  }
  return Offer{{}, {RowMajor(operands.outputs[0])}, {}, [&cpu, drawing](const Operands& placed, WeightCache&) {
                 return std::make_unique<NoiseKernel>(cpu, *drawing, placed.outputs[0].tensor.size());
               }};
}

std::optional<Offer> ConsiderRange(const Cpu& /*cpu*/, const Op& op, const Operands& operands) {
  if (As<ProgressionOp>(op) == nullptr || !kIndexTypes.Has(operands.outputs[0].dtype())) return std::nullopt;
  return Offer{{RowMajor(operands.inputs[0]), {}, RowMajor(operands.inputs[2])},
               {RowMajor(operands.outputs[0])},
               {},
               [](const Operands& placed, WeightCache&) -> std::unique_ptr<Kernel> {
                 const Operand& output = placed.outputs[0];
                 if (output.dtype() == DType::kInt32) return std::make_unique<RangeKernel<uint32_t>>(output);
                 return std::make_unique<RangeKernel<uint64_t>>(output);
               }};
}

}  // namespace ortlite::cpu
