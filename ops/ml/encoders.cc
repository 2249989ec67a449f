// The operators that look categories up: LabelEncoder, CategoryMapper and OneHotEncoder.
#include <numeric>
#include <optional>
#include <string>
#include <utility>

#include "core/system/allocator.h"
#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "ops/ml/key_index.h"
#include "ops/ml/lists.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

using Repeats = KeyIndex::Repeats;

constexpr TypeSet kLabelTypes = kFeatureTypes | kStringType | TypeSet{DType::kInt16};

// Keys, and a value for each of them and for all others.
class Dictionary {
 public:
  Dictionary(Tensor keys, Repeats repeats, const Tensor& values, const Tensor& fallback)
      : index_(std::move(keys), repeats), values_(values.dtype(), {values.size() + 1}) {
    if (values.size() != index_.keys().size())
      Invalid("there are {} keys, but {} values", index_.keys().size(), values.size());
    CopyElements(fallback, 0, values_, 0);
    CopyElements(values, 0, values_, 1, values.size());
  }

  DType key_type() const { return index_.keys().dtype(); }
  DType value_type() const { return values_.dtype(); }

  void Translate(const Tensor& keys, Tensor& results) const {
    static_assert(KeyIndex::kAbsent == -1);
    if (value_type() == DType::kString) {
      const std::string* from = values_.values<std::string>().data() + 1;
      std::string* to = results.values<std::string>().data();
      int64_t bytes = 0;
      return index_.ForEach(keys, [&](int64_t element, int64_t key) {
        constexpr size_t kLongText = 64;
        if (from[key].size() > kLongText) RequireRoom(bytes += std::ssize(from[key]), 1);
        to[element] = from[key];
      });
    }
    const auto copy = [&]<typename Value>(std::span<const Value> from) {
      Value* to = results.values<Value>().data();
      index_.ForEach(keys, [&](int64_t element, int64_t key) { to[element] = from[key + 1]; });
    };
    if (value_type() == DType::kInt64) return copy(values_.values<int64_t>());
    if (value_type() == DType::kFloat32) return copy(values_.values<float>());
    index_.ForEach(keys, [&](int64_t element, int64_t key) { CopyElements(values_, key + 1, results, element); });
  }

 private:
  KeyIndex index_;
  Tensor values_;  // That of unknown keys comes first.
};

// Translates by whichever of its dictionaries has keys of the input's type.
class LookUpOp final : public TensorOp {
 public:
  explicit LookUpOp(std::vector<Dictionary> dictionaries) : dictionaries_(std::move(dictionaries)) {}

  bool IsSharp() const override { return true; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    return {{For(inputs[0].dtype()).value_type(), inputs[0].shape()}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    For(inputs[0].dtype()).Translate(inputs[0], outputs[0]);
  }

 private:
  const Dictionary& For(DType dtype) const {
    for (const Dictionary& dictionary : dictionaries_) {
      if (dictionary.key_type() == dtype) return dictionary;
    }
    Invalid("the input is {}, but the keys are {}", Name(dtype), Name(dictionaries_[0].key_type()));
  }

  std::vector<Dictionary> dictionaries_;
};

// The value of unknown keys. Converters write defaults for other types too.
Tensor Fallback(const NodeDef& node, DType dtype) {
  const std::string text = node.GetString("default_string", "_Unused");
  const int64_t integer = node.GetInt("default_int64", -1);
  if (dtype == DType::kString) return Tensor::From<std::string>({}, {text});
  if (kFloatTypes.Has(dtype)) return ScalarTensor(dtype, node.GetFloat("default_float", -0.0F));
  Tensor fallback(dtype, {});
  Narrow(Ints{integer}, fallback);
  return fallback;
}

OpPointer BothWays(const NodeDef& node, const Tensor& strings, const Tensor& integers) {
  std::vector<Dictionary> dictionaries;
  dictionaries.emplace_back(strings, Repeats::kLastCounts, integers, Fallback(node, DType::kInt64));
  dictionaries.emplace_back(integers, Repeats::kLastCounts, strings, Fallback(node, DType::kString));
  return std::make_shared<LookUpOp>(std::move(dictionaries));
}

OpPointer ParseCategoryMapper(NodeDef& node) {
  return BothWays(node, RequiredList(node, {"cats_strings"}), RequiredList(node, {"cats_int64s"}));
}

OpPointer ParseLabelEncoder(NodeDef& node) {
  if (node.Has("classes_strings")) {
    const Tensor classes = RequiredList(node, {"classes_strings"});
    Ints positions(classes.size());
    std::iota(positions.begin(), positions.end(), 0);
    return BothWays(node, classes, IntsTensor(positions));
  }
  const Tensor keys = RequiredList(node, {"keys_strings", "keys_int64s", "keys_floats", "keys_tensor"});
  const Tensor values = RequiredList(node, {"values_strings", "values_int64s", "values_floats", "values_tensor"});
  if (!kLabelTypes.Has(keys.dtype()) || !kLabelTypes.Has(values.dtype())) {
    Invalid("the keys are {} and the values {}, but each must be {}", Name(keys.dtype()), Name(values.dtype()),
            ToString(kLabelTypes));
  }
  node.Ignore({"default_float"});  // For other values than floats.
  Tensor fallback = Fallback(node, values.dtype());
  if (node.Has("default_tensor")) fallback = node.GetTensor("default_tensor");
  if (fallback.size() != 1 || fallback.dtype() != values.dtype())
    Invalid("default_tensor is {}, but must be one {}", ToString(TypeOf(fallback)), Name(values.dtype()));
  std::vector<Dictionary> dictionaries;
  dictionaries.emplace_back(keys, node.opset >= 4 ? Repeats::kLastCounts : Repeats::kFirstCounts, values, fallback);
  return std::make_shared<LookUpOp>(std::move(dictionaries));
}

class OneHotEncoderOp final : public TensorOp {
 public:
  explicit OneHotEncoderOp(NodeDef& node)
      : categories_(RequiredList(node, {"cats_int64s", "cats_strings"}), Repeats::kLastCounts),
        allows_unknown_(node.GetBool("zeros", true)) {}

  bool IsSharp() const override { return true; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const bool strings = categories_.keys().dtype() == DType::kString;
    Shape shape = inputs.Typed(0, "X, to match the categories,", strings ? kStringType : kFeatureTypes).shape();
    shape.push_back(categories_.keys().size());
    return {{DType::kFloat32, shape}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    FillZero(outputs[0]);
    float* rows = outputs[0].values<float>().data();
    const int64_t width = categories_.keys().size();
    categories_.ForEach(inputs[0], [&](int64_t element, int64_t category) {
      if (category != KeyIndex::kAbsent) {
        rows[element * width + category] = 1;
      } else if (!allows_unknown_) {
        Invalid("element {} is {}, which is none of the categories", element, TextOf(inputs[0], element));
      }
    });
  }

 private:
  static std::string TextOf(const Tensor& values, int64_t element) {
    if (values.dtype() == DType::kString) return Quoted(values.values<std::string>()[element]);
    return kFloatTypes.Has(values.dtype()) ? fmt::format("{}", Widen<double>(values)[element])
                                           : std::to_string(Widen<int64_t>(values)[element]);
  }

  KeyIndex categories_;
  bool allows_unknown_;
};

}  // namespace

void RegisterEncoders(Registry& registry) {
  registry.Add({"CategoryMapper", 1, {}, {}, {DType::kInt64, DType::kString}, ParseCategoryMapper, kMlDomain});
  registry.Add({"LabelEncoder", 1, {}, {}, kLabelTypes, ParseLabelEncoder, kMlDomain});
  registry.Add({"OneHotEncoder", 1, {}, {}, kFeatureTypes | kStringType, Parse<OneHotEncoderOp>, kMlDomain});
}

}  // namespace ortlite
