// Tensors made from attributes, shapes and a few numbers: Constant, Identity, ConstantOfShape, Shape, Size, Range and
// EyeLike.
#include "ops/tensor/constant.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/graph/builder.h"
#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "ops/math/runs.h"
#include "ops/registry.h"
#include "ops/tensor/positional.h"

namespace ortlite {
namespace {

template <typename T>
Tensor ListTensor(const std::vector<T>& values) {
  return Tensor::From<T>({std::ssize(values)}, std::span<const T>(values));
}

Tensor ConstantValue(const NodeDef& node) {
  std::vector<Tensor> values;
  if (node.Has("value")) values.push_back(node.GetTensor("value"));
  if (node.Has("sparse_value")) values.push_back(node.GetTensor("sparse_value"));
  if (node.Has("value_int")) values.push_back(Tensor::From<int64_t>({}, {node.GetInt("value_int")}));
  if (node.Has("value_ints")) values.push_back(ListTensor(node.GetInts("value_ints")));
  if (node.Has("value_float")) values.push_back(Tensor::From<float>({}, {node.GetFloat("value_float")}));
  if (node.Has("value_floats")) values.push_back(ListTensor(node.GetFloats("value_floats")));
  if (node.Has("value_string")) values.push_back(Tensor::From<std::string>({}, {node.GetString("value_string")}));
  if (node.Has("value_strings")) values.push_back(ListTensor(node.GetStrings("value_strings")));
  if (values.size() != 1) Invalid("exactly one attribute must give the value, but {} do", values.size());
  return values[0];
}

// As a view of one element, it takes no memory on any device.
class ConstantOfShapeOp final : public CompositeOp {
 public:
  explicit ConstantOfShapeOp(NodeDef& node)
      : value_(node.Has("value") ? node.GetTensor("value") : Tensor(DType::kFloat32, {})) {
    if (value_.size() != 1) Invalid("value must have one element, but has shape {}", ToString(value_.shape()));
  }

  bool ReadsValue(int /*input*/) const override { return true; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    return {builder.Add("Expand", {builder.Constant(value_.Reshaped({})), inputs[0]})};
  }

 private:
  Tensor value_;
};

class ShapeOp final : public TensorOp {
 public:
  explicit ShapeOp(NodeDef& node)
      : start_(node.GetInt("start", 0)), end_(node.GetInt("end", std::numeric_limits<int64_t>::max())) {}

  bool IgnoresElements(int /*input*/) const override { return true; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    return {{DType::kInt64, {std::ssize(Sizes(inputs[0]))}}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    Narrow(Sizes(inputs[0]), outputs[0]);
  }

 private:
  std::span<const int64_t> Sizes(const Tensor& data) const {
    const int64_t rank = data.rank();
    const int64_t start = std::clamp<int64_t>(start_ < 0 ? start_ + rank : start_, 0, rank);
    const int64_t end = std::clamp<int64_t>(end_ < 0 ? end_ + rank : end_, start, rank);
    return std::span(data.shape()).subspan(start, end - start);
  }

  int64_t start_;
  int64_t end_;
};

class SizeOp final : public TensorOp {
 public:
  bool IgnoresElements(int /*input*/) const override { return true; }

  std::vector<TensorType> Infer(const Inputs& /*inputs*/) const override { return {{DType::kInt64, {}}}; }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    outputs[0].values<int64_t>()[0] = inputs[0].size();
  }
};

// Floats are computed in double, which is at least what stash_type asks for.
class RangeOp final : public ProgressionOp {
 public:
  explicit RangeOp(NodeDef& node) { node.Ignore({"stash_type"}); }

  bool ReadsValue(int /*input*/) const override { return true; }

  bool IsSharp() const override { return true; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    inputs.RequireSameType(0, 3);
    const DType dtype = inputs[0].dtype();
    if (inputs.Real(2, "delta") == 0) Invalid("delta is 0");
    return {{dtype, {kFloatTypes.Has(dtype) ? RealCount(inputs) : IntegerCount(inputs)}}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    if (kFloatTypes.Has(outputs[0].dtype())) {
      Generate<double>(inputs, outputs[0]);
    } else {
      Generate<uint64_t>(inputs, outputs[0]);  // Unsigned, as index * delta alone may overflow.
    }
  }

 private:
  static int64_t RealCount(const Inputs& inputs) {
    const double start = inputs.Real(0, "start");
    const double limit = inputs.Real(1, "limit");
    const double delta = inputs.Real(2, "delta");
    const double count = std::ceil((limit - start) / delta);
    if (std::isnan(count) || count >= 0x1p63) {
      Invalid("the range from {} to {} by {} cannot be counted", start, limit, delta);
    }
    return static_cast<int64_t>(std::max(count, 0.0));
  }

  static int64_t IntegerCount(const Inputs& inputs) {
    const int64_t start = inputs.Int(0, "start");
    const int64_t limit = inputs.Int(1, "limit");
    const int64_t delta = inputs.Int(2, "delta");
    if (delta > 0 ? start >= limit : start <= limit) return 0;
    const auto distance = [](int64_t a, int64_t b) {
      return static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b));
    };
    const uint64_t count = (distance(start, limit) - 1) / distance(delta, 0) + 1;
    if (count >> 63 != 0) Invalid("the range from {} to {} by {} cannot be counted", start, limit, delta);
    return static_cast<int64_t>(count);
  }

  template <typename Wide>
  static void Generate(const Inputs& inputs, Tensor& output) {
    const Wide start = Widen<Wide>(inputs[0])[0];
    const Wide delta = Widen<Wide>(inputs[2])[0];
    RunBuffer<Wide> buffer;
    ForEachRun(output.shape(), {}, [&](const Run& run) {
      int64_t index = run.first;
      for (Wide& value : buffer.Take(run)) value = start + static_cast<Wide>(index++) * delta;
      Narrow<Wide>(buffer.Take(run), output, run.first);
    });
  }
};

constexpr TypeSet kEyeTypes = kNumericTypes | kBoolType;

class EyeLikeOp final : public TensorOp {
 public:
  explicit EyeLikeOp(NodeDef& node) : diagonal_(node.GetInt("k", 0)) {
    if (node.Has("dtype")) dtype_ = node.GetDType("dtype");
    if (dtype_ && !kEyeTypes.Has(*dtype_)) Invalid("dtype must be a number or bool, but is {}", Name(*dtype_));
  }

  bool IgnoresElements(int /*input*/) const override { return true; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const Tensor& input = inputs.Ranked(0, "the input", 2);
    return {{dtype_.value_or(input.dtype()), input.shape()}};
  }

  void Compute(const Inputs& /*inputs*/, Outputs outputs, OpContext& /*context*/) const override {
    Tensor& output = outputs[0];
    const int64_t rows = output.shape()[0];
    const int64_t columns = output.shape()[1];
    const int64_t diagonal = std::clamp(diagonal_, -rows, columns);
    const Tensor one = ScalarTensor(output.dtype(), 1);
    FillZero(output);
    for (int64_t row = std::max<int64_t>(0, -diagonal); row < std::min(rows, columns - diagonal); ++row) {
      CopyElements(one, 0, output, row * columns + row + diagonal);
    }
  }

 private:
  int64_t diagonal_;
  std::optional<DType> dtype_;
};

}  // namespace

ConstantOp::ConstantOp(NodeDef& node) : value_(ConstantValue(node)) {}

void RegisterConstant(Registry& registry) {
  registry.Add({"Constant", 1, {0, 0}, {}, kAllTypes, Parse<ConstantOp>});
  registry.Add({"Identity", 1, {}, {}, kAllTypes, Parse<IdentityOp>});
  registry.Add({"ConstantOfShape", 9, {}, {}, kIndexTypes, Parse<ConstantOfShapeOp>});
  registry.Add({"Shape", 1, {}, {}, kAllTypes, Parse<ShapeOp>});
  registry.Add({"Size", 1, {}, {}, kAllTypes, Parse<SizeOp>});
  registry.Add({"Range", 11, {3, 3}, {}, kFloatTypes | kSignedTypes, Parse<RangeOp>});
  registry.Add({"EyeLike", 9, {}, {}, kEyeTypes, Parse<EyeLikeOp>});
}

}  // namespace ortlite
