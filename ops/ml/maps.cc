// The operators that make or read maps: ZipMap, DictVectorizer and CastMap.
#include <fast_float/fast_float.h>

#include <algorithm>
#include <charconv>
#include <numeric>
#include <string>

#include "core/system/scratch.h"
#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "core/tensor/value_parts.h"
#include "ops/ml/key_index.h"
#include "ops/ml/lists.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

// The positions of the distinct keys in ascending order. Of equal ones the last counts.
Ints AscendingOrder(const Tensor& keys) {
  const auto is_less = [&](int64_t a, int64_t b) {
    if (keys.dtype() == DType::kString) return keys.values<std::string>()[a] < keys.values<std::string>()[b];
    return keys.values<int64_t>()[a] < keys.values<int64_t>()[b];
  };
  Ints order = ScratchVector<int64_t>(keys.size());
  std::iota(order.rbegin(), order.rend(), 0);
  std::ranges::stable_sort(order, is_less);
  order.erase(std::ranges::unique(order, [&](int64_t a, int64_t b) { return !is_less(a, b); }).begin(), order.end());
  return order;
}

const Value& MapIn(const std::vector<Value>& inputs) {
  if (inputs[0].kind() != ValueKind::kMap) Invalid("the input must be a map, but is {}", KindName(inputs[0].kind()));
  return inputs[0];
}

class ZipMapOp final : public DynamicOp {
 public:
  explicit ZipMapOp(NodeDef& node) {
    const Tensor labels = RequiredList(node, {"classlabels_int64s", "classlabels_strings"});
    width_ = labels.size();
    columns_ = AscendingOrder(labels);
    keys_ = Tensor(labels.dtype(), {std::ssize(columns_)});
    for (int64_t key = 0; key < keys_.size(); ++key) CopyElements(labels, columns_[key], keys_, key);
    in_order_ = keys_.size() == width_ && std::ranges::is_sorted(columns_);
  }

  std::vector<Value> Evaluate(std::vector<Value>& inputs, DynamicContext& /*context*/) const override {
    const Tensor& scores = inputs[0].tensor();
    const int first_axis = scores.rank() > 1 ? 1 : 0;
    if (scores.rank() == 0 || ElementCount(scores.shape(), first_axis, scores.rank()) != width_)
      Invalid("there are {} labels, but the input has the shape {}", width_, ToString(scores.shape()));
    const int64_t rows = scores.size() / width_;
    if (in_order_) return {Value::MapSequence(keys_, scores.Reshaped({rows, width_}))};
    Tensor values = UninitializedTensor(DType::kFloat32, {rows, keys_.size()});
    const float* row = scores.values<float>().data();
    float* value = values.values<float>().data();
    for (int64_t index = 0; index < rows; ++index, row += width_) {
      for (const int64_t column : columns_) *value++ = row[column];
    }
    return {Value::MapSequence(keys_, std::move(values))};
  }

 private:
  int64_t width_;
  Tensor keys_;
  Ints columns_;  // By key.
  bool in_order_;
};

class DictVectorizerOp final : public DynamicOp {
 public:
  explicit DictVectorizerOp(NodeDef& node)
      : vocabulary_(RequiredList(node, {"int64_vocabulary", "string_vocabulary"}), KeyIndex::Repeats::kFirstCounts) {
    vocabulary_.ForEach(vocabulary_.keys(), [&](int64_t column, int64_t first) {
      if (first != column) repeats_.emplace_back(column, first);
    });
  }

  std::vector<Value> Evaluate(std::vector<Value>& inputs, DynamicContext& /*context*/) const override {
    const Value& map = MapIn(inputs);
    if (map.map_keys().dtype() != vocabulary_.keys().dtype()) {
      Invalid("the map's keys are {}, but the vocabulary is {}", Name(map.map_keys().dtype()),
              Name(vocabulary_.keys().dtype()));
    }
    Tensor row(map.dtype(), {1, vocabulary_.keys().size()});
    vocabulary_.ForEach(map.map_keys(), [&](int64_t entry, int64_t column) {
      if (column != KeyIndex::kAbsent) CopyElements(map.map_values(), entry, row, column);
    });
    for (const auto& [column, first] : repeats_) CopyElements(row, first, row, column);
    return {std::move(row)};
  }

 private:
  KeyIndex vocabulary_;
  std::vector<std::pair<int64_t, int64_t>> repeats_;  // A column, and the first that has the same word.
};

// The number that a text starts with.
template <typename Number>
Number LeadingNumber(std::string_view text) {
  std::string_view digits = text.substr(std::min(text.find_first_not_of(" \t\n\v\f\r"), text.size()));
  if (digits.starts_with('+')) digits.remove_prefix(1);
  Number number = 0;
  const auto parse = [&](const char* first, const char* last) {
    if constexpr (std::is_integral_v<Number>) {
      return std::from_chars(first, last, number).ec;
    } else {
      return fast_float::from_chars(first, last, number).ec;
    }
  };
  if (parse(digits.data(), digits.data() + digits.size()) != std::errc())
    Invalid("the value {} is no {}", Quoted(text), Name(kDTypeOf<Number>));
  return number;
}

class CastMapOp final : public DynamicOp {
 public:
  explicit CastMapOp(NodeDef& node)
      : sparse_(node.GetChoice("map_form", {"DENSE", "SPARSE"}, 0) == 1), length_(node.GetInt("max_map", 1)) {
    constexpr DType kTargets[] = {DType::kFloat32, DType::kString, DType::kInt64};
    target_ = kTargets[node.GetChoice("cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"}, 0)];
    if (sparse_ && length_ < 1) Invalid("max_map must be positive, but is {}", length_);
  }

  std::vector<Value> Evaluate(std::vector<Value>& inputs, DynamicContext& /*context*/) const override {
    const Value& map = MapIn(inputs);
    const Tensor& keys = map.map_keys();
    if (keys.dtype() != DType::kInt64 || (map.dtype() != DType::kFloat32 && map.dtype() != DType::kString)) {
      Invalid("the map must be from int64 to float32 or string, but is from {} to {}", Name(keys.dtype()),
              Name(map.dtype()));
    }
    const Tensor values = Converted(map.map_values());
    Tensor row(target_, {1, sparse_ ? length_ : keys.size()});
    if (sparse_ && target_ == DType::kString) std::ranges::fill(row.values<std::string>(), "0.f");  // As onnxruntime.
    int64_t next = 0;
    for (const int64_t entry : AscendingOrder(keys)) {
      const int64_t column = sparse_ ? keys.values<int64_t>()[entry] : next++;
      if (column < 0 || column >= row.size()) Invalid("the key {} is outside [0, max_map={})", column, length_);
      CopyElements(values, entry, row, column);
    }
    return {std::move(row)};
  }

 private:
  Tensor Converted(const Tensor& values) const {
    if (values.dtype() == target_) return values;
    Tensor result(target_, values.shape());
    if (target_ == DType::kString) {
      std::ranges::transform(values.values<float>(), result.values<std::string>().begin(),
                             [](float value) { return fmt::format("{:f}", value); });
    } else if (values.dtype() == DType::kFloat32) {
      Widen<int64_t>(values, 0, result.values<int64_t>());
    } else if (target_ == DType::kFloat32) {
      std::ranges::transform(values.values<std::string>(), result.values<float>().begin(), LeadingNumber<float>);
    } else {
      std::ranges::transform(values.values<std::string>(), result.values<int64_t>().begin(), LeadingNumber<int64_t>);
    }
    return result;
  }

  bool sparse_;
  int64_t length_;
  DType target_;
};

}  // namespace

void RegisterMaps(Registry& registry) {
  registry.Add({"CastMap", 1, {}, {}, kAllTypes, Parse<CastMapOp>, kMlDomain});
  registry.Add({"DictVectorizer", 1, {}, {}, kAllTypes, Parse<DictVectorizerOp>, kMlDomain});
  registry.Add({"ZipMap", 1, {}, {}, {DType::kFloat32}, Parse<ZipMapOp>, kMlDomain});
}

}  // namespace ortlite
