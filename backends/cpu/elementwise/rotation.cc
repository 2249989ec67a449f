// A rotary embedding in one pass. It waits for memory, so plain C++ will do.
#include "backends/cpu/elementwise/rotation.h"

#include "ops/fused/rotation.h"

namespace ortlite::cpu {
namespace {

constexpr int kInputs = 4;
constexpr int kOutput = kInputs;

using Steps = std::array<int64_t, kInputs + 1>;
using Sources = std::array<const float*, kInputs>;

// With a fixed count, and all loads before the stores, compilers make vector code of it.
template <int kCount>
void Rotate(const Sources& from, const Steps& steps, int64_t first, float* new_x, float* new_y) {
  std::array<float, kCount> x;
  std::array<float, kCount> y;
  for (int pair = 0; pair < kCount; ++pair) {
    const auto at = [&](int input) { return from[input][(first + pair) * steps[input]]; };
    x[pair] = at(RotationOp::kX) * at(RotationOp::kCosine) - at(RotationOp::kY) * at(RotationOp::kSine);
    y[pair] = at(RotationOp::kX) * at(RotationOp::kSine) + at(RotationOp::kY) * at(RotationOp::kCosine);
  }
  for (int pair = 0; pair < kCount; ++pair) new_x[(first + pair) * steps[kOutput]] = x[pair];
  for (int pair = 0; pair < kCount; ++pair) new_y[(first + pair) * steps[kOutput]] = y[pair];
}

class RotationKernel final : public Kernel {
 public:
  RotationKernel(const RotationOp& op, const Operands& operands) {
    const Operand& output = operands.outputs[0];
    const Shape& shape = operands.inputs[RotationOp::kX].shape();
    std::vector<Strides> strides;
    strides.reserve(kInputs + 1);
    for (const Operand& input : operands.inputs)
      strides.push_back(BroadcastStrides(input.shape(), input.strides, shape));
    strides.push_back(output.strides);
    rows_ = Coalesce(shape, OrderOf(output), strides);
    distance_ = shape[op.axis] * output.strides[op.axis];
    pairs_ = rows_.sizes.back();
    if (rows_.sizes.size() > 1) {
      rows_.sizes.pop_back();
    } else {
      rows_.sizes[0] = 1;
    }
    for (int array = 0; array <= kOutput; ++array) {
      steps_[array] = rows_.strides[array].back();
      rows_.strides[array].resize(rows_.sizes.size());
    }
    info_.name = "rotation float32";
  }

  void Run(const KernelContext& context) const override {
    context.threads().ParallelFor(ElementCount(rows_.sizes), pairs_ + 10, [&](int64_t begin, int64_t end, int) {
      ForEachRun(rows_, {begin, end}, [&](int64_t first, int64_t count) { RotateRows(context, first, count); });
    });
  }

 private:
  void RotateRows(const KernelContext& context, int64_t first, int64_t count) const {
    static constexpr Steps kUnitSteps = {1, 1, 1, 1, 1};
    const int64_t in_vectors = steps_ == kUnitSteps ? pairs_ & -4 : 0;
    Sources from;
    Steps pitches;
    for (int array = 0; array <= kOutput; ++array) pitches[array] = rows_.strides[array].back();
    for (int input = 0; input < kInputs; ++input)
      from[input] = context.input<float>(input) + OffsetIn(rows_, input, first);
    float* output = context.output<float>() + OffsetIn(rows_, kOutput, first);
    const int64_t pairs = pairs_;
    const int64_t distance = distance_;
    for (int64_t row = 0; row < count; ++row) {
      const auto row_of = [&](int input) { return from[input] + row * pitches[input]; };
      const Sources sources = {row_of(0), row_of(1), row_of(2), row_of(3)};
      float* new_x = output + row * pitches[kOutput];
      for (int64_t pair = 0; pair < in_vectors; pair += 4)
        Rotate<4>(sources, kUnitSteps, pair, new_x, new_x + distance);
      for (int64_t pair = in_vectors; pair < pairs; ++pair) Rotate<1>(sources, steps_, pair, new_x, new_x + distance);
    }
  }

  LoopNest rows_;         // Of the inputs and the new x.
  int64_t pairs_ = 0;     // In a row.
  Steps steps_ = {};      // Between two of those.
  int64_t distance_ = 0;  // From the new x to the new y.
};

}  // namespace

std::optional<Offer> ConsiderRotation(const Cpu& /*cpu*/, const Op& op, const Operands& operands) {
  const auto* rotation = As<RotationOp>(op);
  if (rotation == nullptr) return std::nullopt;
  Offer offer{
      {},
      {LayoutNeed::AnyStrides(OrderOf(operands.inputs[RotationOp::kX]))},
      {},
      [rotation](const Operands& placed, WeightCache&) { return std::make_unique<RotationKernel>(*rotation, placed); }};
  for (const Operand& input : operands.inputs)
    offer.inputs.push_back(LayoutNeed::AnyStrides(RowMajorOrder(input.rank())));
  return offer;
}

}  // namespace ortlite::cpu
