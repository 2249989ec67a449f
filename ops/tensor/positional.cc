// Operators that decide about each element by its position: OneHot, Trilu and ReverseSequence.
#include "ops/tensor/positional.h"

#include <algorithm>
#include <cmath>

#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "ops/registry.h"
#include "ops/tensor/indexing.h"

namespace ortlite {
namespace {

class OneHotOp final : public HotEncodingOp {
 public:
  explicit OneHotOp(NodeDef& node) : HotEncodingOp(node) {}

  bool ReadsValue(int input) const override { return input == 1; }

  bool IsSharp() const override { return true; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const double depth = inputs.Real(1, "depth");
    if (std::isnan(depth) || depth < 0 || depth > 0x1p53) Invalid("depth {} is out of range", depth);
    const Tensor& values = inputs[2];
    if (values.size() != 2) Invalid("values must have two elements, but have shape {}", ToString(values.shape()));
    Shape shape = inputs[0].shape();
    shape.insert(shape.begin() + Axis(inputs[0].rank() + 1), static_cast<int64_t>(depth));
    return {{values.dtype(), shape}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    Tensor& output = outputs[0];
    const auto [outer, depth, inner] = AroundAxis(output.shape(), Axis(output.rank()));
    // Double holds every index that is in range exactly, and keeps all others out of range.
    const std::vector<double> indices = Widen<double>(inputs[0]);
    const auto limit = static_cast<double>(depth);
    Fill(output, inputs[2]);
    for (int64_t row = 0; row < outer; ++row) {
      for (int64_t column = 0; column < inner; ++column) {
        const double index = std::trunc(indices[row * inner + column]);
        if (index >= -limit && index < limit) {
          const auto hot = static_cast<int64_t>(index < 0 ? index + limit : index);
          CopyElements(inputs[2], 1, output, (row * depth + hot) * inner + column);
        }
      }
    }
  }
};

class TriluOp final : public TriangleOp {
 public:
  explicit TriluOp(NodeDef& node) : TriangleOp(node) {}

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    if (inputs[0].rank() < 2) Invalid("the input {} must have at least two axes", ToString(inputs[0].shape()));
    if (inputs.has(1) && inputs.Typed(1, "k", kIndexTypes).size() != 1) {
      Invalid("k must have one element, but has shape {}", ToString(inputs[1].shape()));
    }
    return {TypeOf(inputs[0])};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const Tensor& input = inputs[0];
    const auto [matrices, rows, columns] = AroundAxis(input.shape(), input.rank() - 2);
    const int64_t diagonal = inputs.has(1) ? std::clamp(inputs.Int(1, "k"), -rows, columns) : 0;
    Tensor zeros = UninitializedTensor(input.dtype(), {columns});
    FillZero(zeros);
    for (int64_t matrix = 0; matrix < matrices; ++matrix) {
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t border = std::clamp<int64_t>(row + diagonal + (upper() ? 0 : 1), 0, columns);
        const int64_t first = (matrix * rows + row) * columns;
        CopyElements(upper() ? zeros : input, upper() ? 0 : first, outputs[0], first, border);
        CopyElements(upper() ? input : zeros, upper() ? first + border : 0, outputs[0], first + border,
                     columns - border);
      }
    }
  }
};

class ReverseSequenceOp final : public TensorOp {
 public:
  explicit ReverseSequenceOp(NodeDef& node)
      : batch_axis_(node.GetInt("batch_axis", 1)), time_axis_(node.GetInt("time_axis", 0)) {
    if (std::min(batch_axis_, time_axis_) != 0 || std::max(batch_axis_, time_axis_) != 1) {
      Invalid("batch_axis and time_axis must be 0 and 1 in either order, but are {} and {}", batch_axis_, time_axis_);
    }
  }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    if (inputs[0].rank() < 2) Invalid("the input {} must have at least two axes", ToString(inputs[0].shape()));
    const int64_t batch = inputs[0].shape()[batch_axis_];
    if (inputs.Typed(1, "sequence_lens", kIndexTypes).shape() != Shape{batch}) {
      Invalid("sequence_lens must have shape [{}], but have {}", batch, ToString(inputs[1].shape()));
    }
    return {TypeOf(inputs[0])};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const Tensor& input = inputs[0];
    const Strides strides = DenseStrides(input.shape());
    const int64_t block = ElementCount(input.shape(), 2, input.rank());
    const int64_t steps = input.shape()[time_axis_];
    const Ints lengths = Widen<int64_t>(inputs[1]);
    for (int64_t sample = 0; sample < std::ssize(lengths); ++sample) {
      const int64_t length = lengths[sample];
      if (length < 0 || length > steps) Invalid("sequence length {} is outside [0, {}]", length, steps);
      const int64_t base = sample * strides[batch_axis_];
      for (int64_t step = 0; step < steps; ++step) {
        const int64_t source = step < length ? length - 1 - step : step;
        CopyElements(input, base + source * strides[time_axis_], outputs[0], base + step * strides[time_axis_], block);
      }
    }
  }

 private:
  int64_t batch_axis_;
  int64_t time_axis_;
};

}  // namespace

void RegisterPositional(Registry& registry) {
  registry.Add({"OneHot", 9, {3, 3}, {}, kNumericTypes, Parse<OneHotOp>});
  registry.Add({"Trilu", 14, {1, 2}, {}, kAllTypes, Parse<TriluOp>});
  registry.Add({"ReverseSequence", 10, {2, 2}, {}, kAllTypes, Parse<ReverseSequenceOp>});
}

}  // namespace ortlite
