// StringConcat and StringSplit.
#include <algorithm>
#include <string>

#include "core/system/allocator.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

class StringConcatOp final : public TensorOp {
 public:
  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    inputs.RequireSameType(0, 2);
    return {{DType::kString, BroadcastShapes(inputs[0].shape(), inputs[1].shape())}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const Shape& shape = outputs[0].shape();
    const Strides left_strides = BroadcastStrides(inputs[0].shape(), shape);
    const Strides right_strides = BroadcastStrides(inputs[1].shape(), shape);
    const auto left = inputs[0].values<std::string>();
    const auto right = inputs[1].values<std::string>();
    Shape index(shape.size());
    int64_t bytes = 0;
    for (std::string& joined : outputs[0].values<std::string>()) {
      const std::string& first = left[OffsetOf(index, left_strides)];
      const std::string& second = right[OffsetOf(index, right_strides)];
      RequireRoom(bytes += std::ssize(first) + std::ssize(second), 1);
      joined = first + second;
      NextIndex(index, shape);
    }
  }
};

class StringSplitOp final : public DynamicOp {
 public:
  explicit StringSplitOp(NodeDef& node)
      : delimiter_(node.GetString("delimiter", "")), most_splits_(node.GetInt("maxsplit", -1)) {}

  std::vector<Value> Evaluate(std::vector<Value>& inputs, DynamicContext& /*context*/) const override {
    const Tensor& texts = TensorInputs(inputs).Typed(0, "X", kStringType);
    std::vector<Pieces> rows;
    int64_t width = 0;
    for (const std::string& text : texts.values<std::string>()) {
      rows.push_back(delimiter_.empty() ? SplitAtSpaces(text) : SplitAtDelimiter(text));
      width = std::max<int64_t>(width, std::ssize(rows.back()));
    }
    Shape shape = texts.shape();
    Tensor counts(DType::kInt64, shape);
    shape.push_back(width);
    Tensor pieces(DType::kString, shape);
    for (int64_t row = 0; row < texts.size(); ++row) {
      counts.values<int64_t>()[row] = std::ssize(rows[row]);
      std::copy(rows[row].begin(), rows[row].end(), pieces.values<std::string>().begin() + row * width);
    }
    return {pieces, counts};
  }

 private:
  using Pieces = std::vector<std::string_view>;

  Pieces SplitAtDelimiter(std::string_view text) const {
    Pieces pieces;
    for (size_t end = text.find(delimiter_); end != std::string_view::npos && std::ssize(pieces) != most_splits_;
         end = text.find(delimiter_)) {
      pieces.push_back(text.substr(0, end));
      text.remove_prefix(end + delimiter_.size());
    }
    pieces.push_back(text);
    return pieces;
  }

  Pieces SplitAtSpaces(std::string_view text) const {
    constexpr std::string_view kSpaces = " \t\n\v\f\r";
    text = text.substr(0, text.find_last_not_of(kSpaces) + 1);
    Pieces pieces;
    while (!text.empty()) {
      text.remove_prefix(text.find_first_not_of(kSpaces));
      pieces.push_back(std::ssize(pieces) == most_splits_ ? text : text.substr(0, text.find_first_of(kSpaces)));
      text.remove_prefix(pieces.back().size());
    }
    return pieces;
  }

  std::string delimiter_;
  int64_t most_splits_;  // Negative for no limit.
};

}  // namespace

void RegisterStrings(Registry& registry) {
  registry.Add({"StringConcat", 20, {2, 2}, {1, 1}, kStringType, Parse<StringConcatOp>});
  registry.Add({"StringSplit", 20, {1, 1}, {2, 2}, kStringType, Parse<StringSplitOp>});
}

}  // namespace ortlite
