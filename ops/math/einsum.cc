// Einsum, as transposes, sums and matrix products of two operands at a time.
#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "core/graph/builder.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

// One for each axis: a letter, or for the axes under an ellipsis -1 for the last, -2 for the one before, and so on.
using Labels = std::vector<int>;
using Sizes = std::map<int, int64_t>;

constexpr char kEllipsis = '.';

int64_t IndexOf(const Labels& labels, int label) {
  return std::find(labels.begin(), labels.end(), label) - labels.begin();
}
bool Has(const Labels& labels, int label) { return IndexOf(labels, label) < std::ssize(labels); }

// Those of `labels` that are, or are not, among `others`.
Labels Filter(Labels labels, const Labels& others, bool among) {
  std::erase_if(labels, [&](int label) { return Has(others, label) != among; });
  return labels;
}

Labels Join(Labels first, const Labels& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Shape ShapeOf(const Labels& labels, const Sizes& sizes) {
  Shape shape;
  for (const int label : labels) shape.push_back(sizes.at(label));
  return shape;
}

// Gives each label one axis: the diagonal of those that share it.
class DiagonalOp final : public ViewOp {
 public:
  DiagonalOp(Labels labels, Labels distinct) : labels_(std::move(labels)), distinct_(std::move(distinct)) {}

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    Shape shape;
    for (const int label : distinct_) shape.push_back(inputs[0].shape()[IndexOf(labels_, label)]);
    return {{inputs[0].dtype(), shape}};
  }

  std::optional<Layout> View(const Inputs& /*inputs*/, const Strides& strides, int /*output*/,
                             const Shape& shape) const override {
    Layout layout = {0, Strides(shape.size())};
    for (size_t axis = 0; axis < labels_.size(); ++axis)
      layout.strides[IndexOf(distinct_, labels_[axis])] += strides[axis];
    return layout;
  }

 private:
  Labels labels_;
  Labels distinct_;
};

struct Operand {
  Wire wire;
  Labels labels;
};

// Drops the axes of size 1, which takes care of broadcasting, and takes diagonals.
Operand Simplify(Builder& builder, const Operand& operand, const Sizes& sizes) {
  Labels labels;
  Labels distinct;
  for (int axis = 0; axis < operand.wire.rank(); ++axis) {
    if (operand.wire.shape()[axis] == 1) continue;
    labels.push_back(operand.labels[axis]);
    if (!Has(distinct, labels.back())) distinct.push_back(labels.back());
  }
  const Wire wire = builder.Reshape(operand.wire, ShapeOf(labels, sizes));
  if (distinct == labels) return {wire, labels};
  return {builder.AddOp(std::make_shared<DiagonalOp>(labels, distinct), {wire})[0], distinct};
}

Operand SumAllBut(Builder& builder, const Operand& operand, const Labels& kept) {
  Ints axes;
  for (const int label : Filter(operand.labels, kept, false)) axes.push_back(IndexOf(operand.labels, label));
  if (axes.empty()) return operand;
  return {builder.Add("ReduceSum", {operand.wire, builder.IntList(axes)}, {{"keepdims", 0}}),
          Filter(operand.labels, kept, true)};
}

Wire Arrange(Builder& builder, const Operand& operand, const Labels& order) {
  Ints permutation;
  for (const int label : order) permutation.push_back(IndexOf(operand.labels, label));
  return builder.Transpose(operand.wire, permutation);
}

// The product of two operands, summed over every label that is not `needed` later.
Operand Contract(Builder& builder, Operand a, Operand b, const Labels& needed, const Sizes& sizes) {
  a = SumAllBut(builder, a, Join(needed, b.labels));
  b = SumAllBut(builder, b, Join(needed, a.labels));
  const Labels shared = Filter(a.labels, b.labels, true);
  const Labels batch = Filter(shared, needed, true);
  const Labels summed = Filter(shared, needed, false);
  const Labels rows = Filter(a.labels, shared, false);
  const Labels columns = Filter(b.labels, shared, false);
  const auto matrices = [&](const Operand& operand, const Labels& outer, const Labels& inner) {
    Shape shape = ShapeOf(batch, sizes);
    shape.push_back(ElementCount(ShapeOf(outer, sizes)));
    shape.push_back(ElementCount(ShapeOf(inner, sizes)));
    return builder.Reshape(Arrange(builder, operand, Join(Join(batch, outer), inner)), shape);
  };
  const Wire product =
      builder.Add(summed.empty() ? "Mul" : "MatMul", {matrices(a, rows, summed), matrices(b, summed, columns)});
  const Labels labels = Join(Join(batch, rows), columns);
  return {builder.Reshape(product, ShapeOf(labels, sizes)), labels};
}

// The letters of a term, with one kEllipsis for its three dots.
std::string ParseTerm(std::string term) {
  const size_t dots = term.find("...");
  for (size_t i = 0; i < term.size(); ++i) {
    const bool letter = (term[i] >= 'a' && term[i] <= 'z') || (term[i] >= 'A' && term[i] <= 'Z');
    if (!letter && (i < dots || i >= dots + 3))
      Invalid("the term {} may hold only letters and one ellipsis", Quoted(term));
  }
  if (dots != std::string::npos) term.erase(dots, 2);
  return term;
}

Labels LabelsOf(const std::string& term, int ellipsis_rank) {
  Labels labels;
  for (const char letter : term) {
    if (letter != kEllipsis) labels.push_back(letter);
    for (int label = -ellipsis_rank; letter == kEllipsis && label < 0; ++label) labels.push_back(label);
  }
  return labels;
}

class EinsumOp final : public CompositeOp {
 public:
  explicit EinsumOp(NodeDef& node) {
    std::string equation = node.GetString("equation");
    std::erase(equation, ' ');
    const size_t arrow = equation.find("->");
    const std::string left = equation.substr(0, arrow);
    std::map<char, int> uses;
    for (size_t begin = 0; begin <= left.size();) {
      const size_t end = std::min(left.find(',', begin), left.size());
      terms_.push_back(ParseTerm(left.substr(begin, end - begin)));
      for (const char letter : terms_.back()) ++uses[letter];
      begin = end + 1;
    }
    if (std::ssize(terms_) != node.input_count()) {
      Invalid("the equation {} has {} terms for {} inputs", Quoted(equation), terms_.size(), node.input_count());
    }
    for (int input = 0; input < node.input_count(); ++input) {
      if (!node.HasInput(input)) Invalid("input {} of {} is absent", input, node.input_count());
    }
    if (arrow == std::string::npos) {
      result_ = kEllipsis;
      for (const auto& [letter, count] : uses) {
        if (count == 1 && letter != kEllipsis) result_ += letter;
      }
      return;
    }
    result_ = ParseTerm(equation.substr(arrow + 2));
    for (const char letter : result_) {
      if (letter != kEllipsis && (!uses.contains(letter) || result_.find(letter) != result_.rfind(letter))) {
        Invalid("the result of {} repeats the label {}, or no input has it", Quoted(equation), letter);
      }
    }
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    TensorInputs(inputs).RequireSameType(0, static_cast<int>(terms_.size()));
    Sizes sizes;
    std::vector<Operand> operands;
    operands.reserve(terms_.size());
    for (size_t i = 0; i < terms_.size(); ++i) operands.push_back(Label(inputs[i], terms_[i], sizes));
    for (Operand& operand : operands) operand = Simplify(builder, operand, sizes);
    const Labels wanted = LabelsOf(result_, sizes.empty() ? 0 : -sizes.begin()->first);

    Operand result = operands[0];
    for (size_t next = 1; next < operands.size(); ++next) {
      Labels needed = wanted;
      for (size_t later = next + 1; later < operands.size(); ++later) {
        needed = Join(needed, Filter(operands[later].labels, needed, false));
      }
      result = Contract(builder, result, operands[next], needed, sizes);
    }
    result = SumAllBut(builder, result, wanted);
    return {builder.Reshape(Arrange(builder, result, Filter(wanted, result.labels, true)), ShapeOf(wanted, sizes))};
  }

 private:
  // Also enters the sizes of the labels.
  static Operand Label(const Wire& wire, const std::string& term, Sizes& sizes) {
    const Shape& shape = wire.shape();
    const Labels labels = LabelsOf(term, wire.rank() + 1 - static_cast<int>(term.size()));
    if (labels.size() != shape.size()) Invalid("the term {} does not fit shape {}", Quoted(term), ToString(shape));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      int64_t& size = sizes.try_emplace(labels[axis], 1).first->second;
      if (size == 1) size = shape[axis];
      if (shape[axis] != shape[IndexOf(labels, labels[axis])] || (shape[axis] != size && shape[axis] != 1)) {
        Invalid("axis {} of shape {} under the term {} differs from another axis with its label, of size {}", axis,
                ToString(shape), Quoted(term), size != shape[axis] ? size : 1);
      }
    }
    return {wire, labels};
  }

  std::vector<std::string> terms_;
  std::string result_;
};

}  // namespace

void RegisterEinsum(Registry& registry) {
  registry.Add({"Einsum", 12, {1, kVariadic}, {}, kNumericTypes, Parse<EinsumOp>});
}

}  // namespace ortlite
