#include "runtime/shapes/output_types.h"

#include <algorithm>
#include <initializer_list>
#include <numeric>
#include <string_view>
#include <utility>

#include "core/backend/weight.h"
#include "core/graph/op_cast.h"
#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "ops/control/flow.h"
#include "ops/math/elementwise.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/constant.h"
#include "runtime/shapes/probing.h"

namespace ortlite {
namespace {

// Until then every weight had to be listed as an input, and was a constant all the same.
constexpr int kFirstIrWithDefaults = 4;

// Longer lists of integers are data, and no shapes.
constexpr int64_t kLongestList = 64;

// In a list of sizes: an element that may be any integer.
constexpr int64_t kAnyInteger = kFirstSymbol + 1;

bool IsOneOf(const Node& node, std::initializer_list<std::string_view> op_types) {
  return std::ranges::count(op_types, node.op_type) > 0;
}

bool HasKnownElements(const PartialType& type) { return HasElements(type.constant); }
bool HasKnownShape(const PartialType& type) { return type.shape && std::ranges::none_of(*type.shape, IsSymbol); }

// The elements of a short list of int64, as numbers, symbols or kAnyInteger. Undefined for any other value.
Tensor ListIn(const PartialType& type) {
  if (type.dtype != DType::kInt64 || !HasKnownShape(type) || type.shape->size() > 1) return {};
  const int64_t length = ElementCount(*type.shape);
  if (length > kLongestList) return {};
  if (HasKnownElements(type)) return type.constant;
  if (HasElements(type.sizes)) return type.sizes;
  return IntsTensor(Shape(length, kAnyInteger)).Reshaped(*type.shape);
}

PartialType OfList(Tensor list) {
  PartialType type{DType::kInt64, list.shape()};
  const bool is_open = std::ranges::any_of(list.values<int64_t>(), [](int64_t size) { return size <= kAnyInteger; });
  (is_open ? type.sizes : type.constant) = std::move(list);
  return type;
}

class TypeInference {
 public:
  explicit TypeInference(const std::set<std::string>& custom_op_types) : custom_op_types_(custom_op_types) {}

  // An input that is left out keeps its default.
  std::vector<PartialType> Walk(const Graph& graph, const std::vector<std::optional<PartialType>>& inputs) {
    std::vector<PartialType> types(graph.values.size());
    for (size_t value = 0; value < types.size(); ++value) {
      const Tensor& tensor = graph.values[value].tensor;
      if (tensor.dtype() != DType::kUndefined) types[value] = {tensor.dtype(), tensor.shape(), tensor};
    }
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (const std::optional<PartialType>& input = inputs[index]) types[graph.inputs[index]] = *input;
    }
    for (const Node& node : graph.nodes) {
      PartialInputs operands;
      for (const ValueId input : node.inputs) operands.push_back(input == kNoValue ? nullptr : &types[input]);
      std::vector<PartialType> results;
      try {
        results = InferNode(node, operands);
      } catch (const Error&) {
        continue;  // A run that reaches the node will say what is wrong with it.
      }
      for (size_t index = 0; index < results.size(); ++index) types[node.outputs[index]] = std::move(results[index]);
    }
    std::vector<PartialType> outputs;
    outputs.reserve(graph.outputs.size());
    for (const ValueId output : graph.outputs) outputs.push_back(types[output]);
    return outputs;
  }

  PartialType Declared(const ValueInfo& input) {
    if (input.kind != ValueKind::kTensor || input.optional) return {};
    if (!input.shape) return {input.dtype};
    Shape shape;
    for (const Dimension& axis : *input.shape) shape.push_back(axis.size ? *axis.size : symbols_.Add(axis.name));
    return {input.dtype, std::move(shape)};
  }

  void FillIn(ValueInfo& output, const PartialType& type) const {
    if (output.kind != ValueKind::kTensor) return;
    if (output.dtype == DType::kUndefined) output.dtype = type.dtype;
    if (!type.shape) return;
    if (!output.shape) output.shape.emplace(type.shape->size());
    if (output.shape->size() != type.shape->size()) return;
    for (size_t axis = 0; axis < type.shape->size(); ++axis) {
      Dimension& dimension = (*output.shape)[axis];
      const int64_t size = (*type.shape)[axis];
      if (dimension.size) continue;
      if (!IsSymbol(size)) {
        dimension.size = size;
        dimension.name.clear();
      } else if (dimension.name.empty()) {
        dimension.name = symbols_.NameOf(size);
      }
    }
  }

 private:
  // Probing tells most. The rules here are for what it cannot: axes that must agree, and shapes that come as data.
  std::vector<PartialType> InferNode(const Node& node, const PartialInputs& inputs) {
    const auto all = [&](auto holds) {
      return std::ranges::all_of(inputs, [&](const PartialType* input) { return input == nullptr || holds(*input); });
    };
    if (custom_op_types_.contains(node.op_type)) {
      return all(HasKnownShape) ? ProbeNode(node, inputs, symbols_) : std::vector<PartialType>();
    }
    if (As<DynamicOp>(*node.op) != nullptr) return InferDynamic(node, inputs);
    if (all(HasKnownElements) || inputs[0] == nullptr) return ProbeNode(node, inputs, symbols_);
    if (As<IdentityOp>(*node.op) != nullptr) return {*inputs[0]};
    // Its scale fits two widths of the data, of which probing would find only one.
    if (node.op_type == "BranchwiseRMSNorm") return {{inputs[0]->dtype, inputs[0]->shape}};
    if (std::optional<PartialType> list = InferList(node, inputs)) return {std::move(*list)};
    if (IsOneOf(node, {"Reshape", "Expand", "ConstantOfShape"}) && inputs.back() != nullptr) {
      return {InferFromList(node, inputs)};
    }
    for (int index = 0; index < std::ssize(inputs); ++index) {
      if (inputs[index] != nullptr && node.op->ReadsValue(index) && !HasKnownElements(*inputs[index]))
        return InferRanks(node, inputs);
    }
    if (!all([](const PartialType& input) { return input.shape.has_value(); }))
      return ProbeNode(node, inputs, symbols_);
    if (As<ElementwiseOp>(*node.op) != nullptr || IsOneOf(node, {"Max", "Mean", "Min", "Sum", "Where"})) {
      Shape shape;
      for (const PartialType* input : inputs) shape = input == nullptr ? shape : Broadcast(shape, *input->shape);
      return {{ProbeDType(node, inputs), std::move(shape)}};
    }
    if (As<ConcatOp>(*node.op) == nullptr && !IsOneOf(node, {"MatMul", "MatMulInteger"})) {
      return ProbeNode(node, inputs, symbols_);
    }
    return ProbeTied(node, inputs);
  }

  std::vector<PartialType> InferDynamic(const Node& node, const PartialInputs& inputs) {
    if (node.op_type == "NonMaxSuppression") return {{DType::kInt64, Shape{symbols_.Add(), 3}}};
    if (node.op_type == "NonZero" && inputs[0] != nullptr) {
      const int64_t rank = inputs[0]->shape ? std::ssize(*inputs[0]->shape) : 0;
      return {{DType::kInt64, Shape{rank > 0 ? rank : symbols_.Add(), symbols_.Add()}}};
    }
    if (As<BranchingOp>(*node.op) == nullptr || node.subgraphs.size() != 2) return {};
    std::vector<std::optional<PartialType>> captured;
    for (const PartialType* input : std::span(inputs).last(node.capture_count)) captured.emplace_back(*input);
    const std::vector<PartialType> one = Walk(*node.subgraphs[0], captured);
    const std::vector<PartialType> other = Walk(*node.subgraphs[1], captured);
    std::vector<PartialType> results(node.outputs.size());
    for (size_t index = 0; index < results.size(); ++index) {
      if (one[index].dtype == other[index].dtype) results[index].dtype = one[index].dtype;
      std::optional<Shape> shape = one[index].shape;
      const std::optional<Shape>& second = other[index].shape;
      if (!shape || !second || shape->size() != second->size()) continue;
      for (size_t axis = 0; axis < shape->size(); ++axis)
        (*shape)[axis] = symbols_.Either((*shape)[axis], (*second)[axis]);
      results[index].shape = std::move(shape);
    }
    return results;
  }

  // Shape, and the operators that only move the elements of such lists. Their kernels run on the symbols.
  static std::optional<PartialType> InferList(const Node& node, const PartialInputs& inputs) {
    if (node.op_type == "Shape") {
      if (!inputs[0]->shape) return std::nullopt;
      // Of a tensor whose only axis longer than 1 is this one, Shape tells where the axis goes.
      const Shape& shape = *inputs[0]->shape;
      Shape sizes;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        Shape marked(shape.size(), 1);
        marked[axis] = 2;
        const auto results = TryNode(node, {Placeholder(DType::kFloat32, std::move(marked))});
        if (!results || !HasElements(results->front())) return std::nullopt;
        if (std::ranges::count(results->front().values<int64_t>(), 2) > 0) sizes.push_back(shape[axis]);
      }
      return OfList(IntsTensor(sizes));
    }
    if (!IsOneOf(node, {"Cast", "Concat", "Gather", "Reshape", "Slice", "Squeeze", "Unsqueeze"})) return std::nullopt;
    std::vector<Tensor> tensors;
    for (const PartialType* input : inputs) {
      const bool is_moved = tensors.empty() || node.op_type == "Concat";
      tensors.push_back(input == nullptr ? Tensor() : is_moved ? ListIn(*input) : input->constant);
      if (input != nullptr && !HasElements(tensors.back())) return std::nullopt;
    }
    const auto results = TryNode(node, tensors);
    if (!results || results->front().dtype() != DType::kInt64 || !HasElements(results->front())) return std::nullopt;
    return OfList(results->front());
  }

  // Reshape, Expand and ConstantOfShape, whose last input is a list of sizes.
  PartialType InferFromList(const Node& node, const PartialInputs& inputs) {
    PartialType result{inputs[0]->dtype};
    if (node.op_type == "ConstantOfShape") {
      const auto results = TryNode(node, {IntsTensor(Shape{0})});
      result.dtype = results ? results->front().dtype() : DType::kUndefined;
    }
    const Tensor list = ListIn(*inputs.back());
    if (!HasElements(list)) return result;
    Shape sizes(list.values<int64_t>().begin(), list.values<int64_t>().end());
    if (node.op_type == "Reshape") return {result.dtype, Reshaped(node, inputs[0]->shape, std::move(sizes))};
    for (int64_t& size : sizes) {
      if (size < 0 && !IsSymbol(size)) size = symbols_.Add();
    }
    if (node.op_type == "ConstantOfShape") return {result.dtype, std::move(sizes)};
    if (inputs[0]->shape) result.shape = Broadcast(*inputs[0]->shape, sizes);
    return result;
  }

  Shape Reshaped(const Node& node, const std::optional<Shape>& from, Shape sizes) {
    const bool zero_copies = TryNode(node, {Placeholder(DType::kFloat32, {1}), IntsTensor(Shape{0})}).has_value();
    const auto open = std::ranges::find(sizes, -1);
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      int64_t& size = sizes[axis];
      const bool is_there = from && axis < from->size();
      if (zero_copies && size == 0) {
        size = is_there ? (*from)[axis] : symbols_.Add();
      } else if (IsSymbol(size)) {
        // It may turn out to be 0, and then copy another size.
        if (zero_copies && !(is_there && (*from)[axis] == size)) size = symbols_.Add();
      } else if (size < 0) {
        size = symbols_.Add();
      }
    }
    if (open == sizes.end() || !from) return sizes;
    Shape others = sizes;
    others.erase(others.begin() + (open - sizes.begin()));
    if (const std::optional<int64_t> size = Quotient(*from, others)) *open = *size;
    return sizes;
  }

  // Of the products of two lists of sizes, if it is a number or one symbol.
  static std::optional<int64_t> Quotient(Shape dividend, const Shape& divisor) {
    int64_t below = 1;
    for (const int64_t size : divisor) {
      const auto same = std::ranges::find(dividend, size);
      if (same != dividend.end()) {
        dividend.erase(same);
      } else if (IsSymbol(size)) {
        return std::nullopt;
      } else {
        below = CheckedMultiply(below, size);
      }
    }
    const auto numbers = std::ranges::partition(dividend, IsSymbol);
    const int64_t above = std::accumulate(numbers.begin(), numbers.end(), int64_t{1}, CheckedMultiply);
    const int64_t symbol_count = numbers.begin() - dividend.begin();
    if (symbol_count == 1 && above == below) return dividend[0];
    if (symbol_count > 0 || below == 0 || above % below != 0) return std::nullopt;
    return above / below;
  }

  // Data decides the sizes.
  std::vector<PartialType> InferRanks(const Node& node, const PartialInputs& inputs) {
    const PartialType& data = *inputs[0];
    if (node.op_type == "Range") return {{data.dtype, symbols_.Unknown(1)}};
    if (!IsOneOf(node, {"Pad", "Resize", "Slice", "Split", "Tile", "TopK", "Upsample"})) return {};
    std::vector<PartialType> results(node.outputs.size(), PartialType{data.dtype});
    if (node.op_type == "TopK" && results.size() > 1) results[1].dtype = DType::kInt64;
    for (PartialType& result : results) {
      if (data.shape) result.shape = symbols_.Unknown(std::ssize(*data.shape));
    }
    return results;
  }

  // Concat and MatMul, with one symbol for the axes that must agree, so that it can be varied.
  std::vector<PartialType> ProbeTied(const Node& node, const PartialInputs& inputs) {
    if (std::ranges::count(inputs, nullptr) > 0 && node.op_type != "MatMulInteger") return {};
    std::vector<PartialType> tied;
    std::vector<Shape> shapes;
    for (const PartialType* input : inputs) {
      tied.push_back(input == nullptr ? PartialType() : *input);
      shapes.push_back(tied.back().shape.value_or(Shape()));
    }
    if (const auto* concat = As<ConcatOp>(*node.op)) {
      TieForConcat(shapes, concat->Axis(static_cast<int>(shapes[0].size())));
    } else {
      TieForMatMul(shapes[0], shapes[1]);
    }
    PartialInputs operands = inputs;
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (inputs[index] == nullptr || tied[index].shape == shapes[index]) continue;
      operands[index] = &(tied[index] = {tied[index].dtype, std::move(shapes[index])});
    }
    return ProbeNode(node, operands, symbols_);
  }

  // Of two sizes that must be equal, the one that says more.
  int64_t Agreed(int64_t a, int64_t b) const {
    return !IsSymbol(a) || (IsSymbol(b) && !symbols_.NameOf(a).empty()) ? a : b;
  }

  void TieForConcat(std::vector<Shape>& shapes, size_t joined) const {
    Shape common = shapes[0];
    for (const Shape& shape : shapes) {
      if (shape.size() != common.size()) return;
      for (size_t axis = 0; axis < common.size(); ++axis) common[axis] = Agreed(common[axis], shape[axis]);
    }
    for (Shape& shape : shapes) {
      for (size_t axis = 0; axis < common.size(); ++axis) {
        if (axis != joined && IsSymbol(shape[axis])) shape[axis] = common[axis];
      }
    }
  }

  void TieForMatMul(Shape& left, Shape& right) {
    if (left.empty() || right.empty()) return;
    int64_t& depth = right.size() == 1 ? right[0] : right.end()[-2];
    if (IsSymbol(depth) || IsSymbol(left.back())) depth = left.back() = Agreed(depth, left.back());
    for (size_t back = 3; back <= std::min(left.size(), right.size()); ++back) {
      int64_t& a = left[left.size() - back];
      int64_t& b = right[right.size() - back];
      if (IsSymbol(a) || IsSymbol(b)) a = b = Broadcast({a}, {b})[0];
    }
  }

  Shape Broadcast(const Shape& a, const Shape& b) {
    Shape shape = a.size() >= b.size() ? a : b;
    const Shape& shorter = a.size() >= b.size() ? b : a;
    for (size_t axis = 0; axis < shorter.size(); ++axis) {
      int64_t& size = shape[shape.size() - shorter.size() + axis];
      const int64_t other = shorter[axis];
      if (other == 1 || (size != 1 && !IsSymbol(size))) continue;
      size = size == 1 || !IsSymbol(other) ? other : symbols_.Either(size, other);
    }
    return shape;
  }

  const std::set<std::string>& custom_op_types_;
  Symbols symbols_;
};

}  // namespace

std::vector<ValueInfo> InferOutputTypes(const ImportedModel& model, const std::set<std::string>& custom_op_types) {
  std::vector<ValueInfo> outputs = model.outputs;
  const auto is_complete = [](const ValueInfo& output) {
    if (output.kind != ValueKind::kTensor) return true;
    const auto has_size = [](const Dimension& dimension) { return dimension.size.has_value(); };
    return output.dtype != DType::kUndefined && output.shape && std::ranges::all_of(*output.shape, has_size);
  };
  if (std::ranges::all_of(outputs, is_complete)) return outputs;

  TypeInference inference(custom_op_types);
  std::vector<std::optional<PartialType>> inputs;
  for (const ValueInfo& input : model.inputs) {
    const bool is_constant = input.has_default && model.properties.ir_version < kFirstIrWithDefaults;
    inputs.push_back(is_constant ? std::nullopt : std::optional(inference.Declared(input)));
  }
  const std::vector<PartialType> types = inference.Walk(model.graph, inputs);
  for (size_t index = 0; index < outputs.size(); ++index) inference.FillIn(outputs[index], types[index]);
  return outputs;
}

}  // namespace ortlite
