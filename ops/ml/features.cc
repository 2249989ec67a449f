// The operators that prepare numeric features. Each is a few operators of the default domain.
#include <cmath>
#include <limits>

#include "core/graph/builder.h"
#include "core/tensor/convert.h"
#include "ops/ml/lists.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

// One value for all features, or one for each, in the type of `features`.
Wire PerFeature(Builder& builder, const Tensor& list, std::string_view name, const Wire& features) {
  if (list.size() != 1 && (features.rank() == 0 || features.shape().back() != list.size()))
    Invalid("{} has {} entries, but the input has the shape {}", name, list.size(), ToString(features.shape()));
  return builder.Cast(builder.Constant(list.size() == 1 ? list.Reshaped({}) : list), features.dtype());
}

// Integers are computed as float32, and float64 is rounded only at the end.
Wire AsFloats(Builder& builder, const Wire& features) {
  return features.dtype() == DType::kFloat64 ? features : builder.Cast(features, DType::kFloat32);
}

class ArrayFeatureExtractorOp final : public CompositeOp {
 public:
  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Tensor& indices = TensorInputs(inputs).Typed(1, "Y", {DType::kInt64});
    if (inputs[0].rank() == 0) Invalid("X must have an axis to select from");
    const Wire data = inputs[0].rank() == 1 ? builder.Reshape(inputs[0], {1, inputs[0].shape()[0]}) : inputs[0];
    return {builder.Add("Gather", {data, builder.Reshape(inputs[1], {indices.size()})}, {{"axis", -1}})};
  }
};

class BinarizerOp final : public CompositeOp {
 public:
  explicit BinarizerOp(NodeDef& node) : threshold_(node.GetFloat("threshold", 0.0F)) {}

  bool IsSharp() const override { return true; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const DType dtype = inputs[0].dtype();
    // An integer exceeds the threshold if it exceeds its floor. None exceeds NaN, as none does the highest.
    const double whole = std::isnan(threshold_) ? std::numeric_limits<double>::infinity() : std::floor(threshold_);
    const Wire threshold = kFloatTypes.Has(dtype) ? builder.Scalar(dtype, threshold_)
                                                  : builder.Constant(ScalarTensor(DType::kInt64, whole));
    return {builder.Cast(builder.Add("Greater", {builder.Cast(inputs[0], threshold.dtype()), threshold}), dtype)};
  }

 private:
  float threshold_;
};

class FeatureVectorizerOp final : public CompositeOp {
 public:
  explicit FeatureVectorizerOp(NodeDef& node) : widths_(node.GetInts("inputdimensions")) {
    if (!widths_.empty() && std::ssize(widths_) != node.input_count())
      Invalid("inputdimensions has {} entries for {} inputs", widths_.size(), node.input_count());
    for (const int64_t width : widths_) {
      if (width < 0) Invalid("inputdimensions holds {}", width);
    }
  }

  // An input that is wider than declared is cut, and a narrower one is filled with zeros.
  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    std::vector<Wire> parts;
    for (int index = 0; index < std::ssize(inputs); ++index) {
      const Shape shape = TensorInputs(inputs).Typed(index, "an input", kFeatureTypes).shape();
      const int first_axis = shape.size() > 1 ? 1 : 0;
      const int64_t given = ElementCount(shape, first_axis, inputs[index].rank());
      const int64_t width = widths_.empty() ? given : widths_[index];
      Wire part =
          builder.Reshape(builder.Cast(inputs[index], DType::kFloat32), {first_axis == 1 ? shape[0] : 1, given});
      if (width != given) part = builder.Add("Pad", {part, builder.IntList({0, 0, 0, width - given})});
      parts.push_back(part);
    }
    return {builder.Add("Concat", parts, {{"axis", 1}})};
  }

 private:
  Ints widths_;
};

class ImputerOp final : public CompositeOp {
 public:
  explicit ImputerOp(NodeDef& node)
      : imputed_(RequiredList(node, {"imputed_value_floats", "imputed_value_int64s"})),
        replaced_float_(node.GetFloat("replaced_value_float", 0.0F)),
        replaced_integer_(node.GetInt("replaced_value_int64", 0)) {}

  bool IsSharp() const override { return !std::isnan(replaced_float_); }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire& features = inputs[0];
    const bool floats = kFloatTypes.Has(features.dtype());
    if (floats != (imputed_.dtype() == DType::kFloat32))
      Invalid("the input is {}, but the imputed values are {}", Name(features.dtype()), Name(imputed_.dtype()));
    const Wire replaced = floats ? builder.Scalar(features.dtype(), replaced_float_)
                                 : builder.Constant(Tensor::From<int64_t>({}, {replaced_integer_}));
    const Wire missing = floats && std::isnan(replaced_float_)
                             ? builder.Add("IsNaN", {features})
                             : builder.Add("Equal", {builder.Cast(features, replaced.dtype()), replaced});
    return {builder.Add("Where",
                        {missing, PerFeature(builder, imputed_, "the list of imputed values", features), features})};
  }

 private:
  Tensor imputed_;
  float replaced_float_;
  int64_t replaced_integer_;
};

class NormalizerOp final : public CompositeOp {
 public:
  explicit NormalizerOp(NodeDef& node) {
    constexpr std::string_view kReductions[] = {"ReduceMax", "ReduceL1", "ReduceL2"};
    reduction_ = kReductions[node.GetChoice("norm", {"MAX", "L1", "L2"}, 0)];
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    TableOf(inputs[0].shape());
    const Wire rows = AsFloats(builder, inputs[0]);
    const Wire norms = builder.Add(reduction_, {rows, builder.IntList({-1})});
    const Wire is_zero = builder.Add("Equal", {norms, builder.Scalar(rows.dtype(), 0)});
    const Wire divisors = builder.Add("Where", {is_zero, builder.Scalar(rows.dtype(), 1), norms});
    return {builder.Cast(builder.Add("Div", {rows, divisors}), DType::kFloat32)};
  }

 private:
  std::string_view reduction_;
};

class ScalerOp final : public CompositeOp {
 public:
  explicit ScalerOp(NodeDef& node) : offsets_(OptionalList(node, {"offset"})), scales_(OptionalList(node, {"scale"})) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    Wire result = AsFloats(builder, inputs[0]);
    if (offsets_.size() > 0) result = builder.Add("Sub", {result, PerFeature(builder, offsets_, "offset", result)});
    if (scales_.size() > 0) result = builder.Add("Mul", {result, PerFeature(builder, scales_, "scale", result)});
    return {builder.Cast(result, DType::kFloat32)};
  }

 private:
  Tensor offsets_;
  Tensor scales_;
};

}  // namespace

void RegisterFeatures(Registry& registry) {
  registry.Add(
      {"ArrayFeatureExtractor", 1, {2, 2}, {}, kFeatureTypes | kStringType, Parse<ArrayFeatureExtractorOp>, kMlDomain});
  registry.Add({"Binarizer", 1, {}, {}, kFeatureTypes, Parse<BinarizerOp>, kMlDomain});
  registry.Add({"FeatureVectorizer", 1, {1, kVariadic}, {}, kFeatureTypes, Parse<FeatureVectorizerOp>, kMlDomain});
  registry.Add({"Imputer", 1, {}, {}, kFeatureTypes, Parse<ImputerOp>, kMlDomain});
  registry.Add({"Normalizer", 1, {}, {}, kFeatureTypes, Parse<NormalizerOp>, kMlDomain});
  registry.Add({"Scaler", 1, {}, {}, kFeatureTypes, Parse<ScalerOp>, kMlDomain});
}

}  // namespace ortlite
