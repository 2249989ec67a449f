#include "runtime/shapes/probing.h"

#include <algorithm>
#include <deque>
#include <set>
#include <utility>

#include "core/backend/weight.h"
#include "core/graph/op_cast.h"
#include "core/tensor/elements.h"
#include "ops/tensor/constant.h"
#include "ops/tensor/slice.h"
#include "runtime/passes/inference.h"
#include "runtime/passes/parsing_builder.h"

namespace ortlite {
namespace {

// At this size, any float32 scale but 1 changes it.
constexpr int64_t kHuge = int64_t{1} << 24;

// Beyond any axis that memory can hold. A Slice clamps at whatever bound the model names.
constexpr int64_t kBeyondBounds = int64_t{1} << 40;

// Sizes start as small multiples of one of these, which are long enough for ever larger windows, and divide well.
constexpr int64_t kUnits[] = {1, 12, 840, 26880};

constexpr int kMostGuessedRank = 5;

// Expands composites and infers their parts, without keeping a graph.
class TypeBuilder final : public ParsingBuilder {
 public:
  TypeBuilder(const Node& node, Graph& parsed) : ParsingBuilder(parsed), node_(node) {}

  Wire Constant(Tensor tensor) override {
    tensors_.push_back(std::move(tensor));
    return {static_cast<int>(tensors_.size()) - 1, tensors_.back()};
  }

  std::vector<Wire> AddOp(OpPointer op, const std::vector<Wire>& inputs) override {
    if (As<IdentityOp>(*op) != nullptr) return {inputs[0]};
    if (const auto* constant = As<ConstantOp>(*op)) return {Constant(constant->value())};
    bool folds = op->Foldable();
    for (int index = 0; index < std::ssize(inputs); ++index) {
      if (!inputs[index] || op->IgnoresElements(index)) continue;
      const Tensor& input = inputs[index].tensor();
      if (op->ReadsValue(index) && !HasElements(input)) Unsupported("a shape depends on data");
      folds = folds && HasElements(input) && input.size() <= kSmallValue;
    }
    if (const auto* composite = As<CompositeOp>(*op)) return composite->Expand(*this, inputs);
    const auto* tensor_op = As<TensorOp>(*op);
    if (tensor_op == nullptr) Unsupported("a shape depends on data");
    const Inputs tensors = TensorInputs(inputs);
    std::vector<Tensor> results;
    for (TensorType& type : tensor_op->Infer(tensors)) {
      results.push_back(Placeholder(type.dtype, std::move(type.shape)));
      folds = folds && results.back().size() <= kSmallValue;
    }
    if (PlanningContext silent; folds) results = InferOrFold(*tensor_op, tensors, silent, nullptr);
    std::vector<Wire> wires;
    wires.reserve(results.size());
    for (Tensor& result : results) wires.push_back(Constant(std::move(result)));
    return wires;
  }

 private:
  const Node& source() const override { return node_; }

  const Node& node_;
  std::deque<Tensor> tensors_;
};

// A number for each symbol among a node's inputs, and what the node then gives.
struct Probe {
  Shape numbers;
  std::vector<Tensor> results;
};

class Prober {
 public:
  Prober(const Node& node, const PartialInputs& inputs) : node_(node), inputs_(inputs) {
    for (const PartialType* input : inputs) {
      if (input == nullptr || !input->shape) continue;
      for (const int64_t size : *input->shape) {
        if (!IsSymbol(size)) {
          stated_.insert(size);
        } else if (std::ranges::count(symbols_, size) == 0) {
          symbols_.push_back(size);
        }
      }
    }
  }

  Shape All(int64_t number) const { return Shape(symbols_.size(), number); }

  // An input of open rank is tried with `guessed_rank` axes of size 1.
  std::optional<std::vector<Tensor>> ResultsAt(const Shape& numbers, int guessed_rank = 0) const {
    std::vector<Tensor> tensors;
    for (const PartialType* input : inputs_) {
      if (input == nullptr || input->constant.dtype() != DType::kUndefined) {
        tensors.push_back(input == nullptr ? Tensor() : input->constant);
        continue;
      }
      Shape shape = input->shape.value_or(Shape(guessed_rank, 1));
      for (int64_t& size : shape) {
        if (IsSymbol(size)) size = numbers[std::ranges::find(symbols_, size) - symbols_.begin()];
      }
      try {
        tensors.push_back(Placeholder(input->dtype, std::move(shape)));
      } catch (const Error&) {
        return std::nullopt;  // It has too many elements to count.
      }
    }
    return TryNode(node_, tensors);
  }

  std::vector<PartialType> Infer(Symbols& symbols) {
    std::vector<PartialType> types(node_.outputs.size());
    if (!FindStart()) return types;
    const bool is_conclusive = symbols_.empty() || Vary();
    for (size_t output = 0; output < types.size(); ++output) {
      const Tensor& first = probes_[0].results[output];
      if (first.dtype() == DType::kUndefined) continue;
      types[output].dtype = first.dtype();
      if (symbols_.empty() && HasElements(first)) types[output].constant = first;
      if (!Always([&](const Probe& probe) { return probe.results[output].rank() == first.rank(); })) continue;
      Shape shape;
      for (int axis = 0; axis < first.rank(); ++axis) {
        const std::optional<int64_t> size = is_conclusive ? SizeOf(output, axis) : std::nullopt;
        shape.push_back(size ? *size : symbols.Add());
      }
      types[output].shape = std::move(shape);
    }
    return types;
  }

 private:
  bool Try(Shape numbers) {
    std::optional<std::vector<Tensor>> results = ResultsAt(numbers);
    if (results) probes_.push_back({std::move(numbers), std::move(*results)});
    return results.has_value();
  }

  bool TryOne(Shape numbers, size_t symbol, int64_t number) {
    numbers[symbol] = number;
    return Try(std::move(numbers));
  }

  bool FindStart() {
    if (symbols_.empty()) return Try({});
    for (const int64_t unit : kUnits) {
      Shape numbers;
      for (int64_t index = 0; index < std::ssize(symbols_); ++index) numbers.push_back(unit * (index + 2));
      if (Try(std::move(numbers))) return true;
    }
    // An open size may have to match a weight's.
    return std::ranges::any_of(stated_, [&](int64_t size) { return Try(All(size)); }) || Try(All(1));
  }

  // Whether every symbol could be varied alone. One may be stuck, as the channels that must match a weight's are; of
  // two, each could be held by the other.
  bool Vary() {
    const Shape start = probes_[0].numbers;
    for (const int64_t number : {0, 1}) Try(All(number));
    int stuck = 0;
    for (size_t symbol = 0; symbol < start.size(); ++symbol) {
      const int64_t step = std::max<int64_t>(start[symbol], 1);
      if (As<SliceOp>(*node_.op) != nullptr && !TryOne(All(1), symbol, kBeyondBounds)) return false;
      TryOne(start, symbol, step + 1);
      if (TryOne(start, symbol, step * (kHuge / step + 2))) continue;
      if (++stuck > 1 || TryOne(start, symbol, 2 * step)) return false;
      for (const int64_t number : {int64_t{0}, int64_t{1}, step - 1}) TryOne(start, symbol, number);
    }
    return true;
  }

  template <typename Predicate>
  bool Always(Predicate holds) const {
    return std::ranges::all_of(probes_, holds);
  }

  std::optional<int64_t> SizeOf(size_t output, int axis) const {
    const auto size_in = [&](const Probe& probe) { return probe.results[output].shape()[axis]; };
    if (Always([&](const Probe& probe) { return size_in(probe) == size_in(probes_[0]); })) return size_in(probes_[0]);
    for (size_t symbol = 0; symbol < symbols_.size(); ++symbol) {
      if (Always([&](const Probe& probe) { return size_in(probe) == probe.numbers[symbol]; })) return symbols_[symbol];
    }
    return std::nullopt;
  }

  const Node& node_;
  const PartialInputs& inputs_;
  Shape symbols_;
  std::set<int64_t> stated_;   // The sizes that are numbers.
  std::vector<Probe> probes_;  // Those that the operator has accepted.
};

bool HaveDTypes(const PartialInputs& inputs) {
  return std::ranges::all_of(
      inputs, [](const PartialType* input) { return input == nullptr || input->dtype != DType::kUndefined; });
}

}  // namespace

std::optional<std::vector<Tensor>> TryNode(const Node& node, const std::vector<Tensor>& inputs) {
  try {
    Graph parsed;
    TypeBuilder builder(node, parsed);
    std::vector<Wire> wires(PaddedInputCount(node));
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (inputs[index].dtype() != DType::kUndefined) wires[index] = builder.Constant(inputs[index]);
    }
    if (!wires.empty() && wires[0]) CheckFirstInput(node, wires[0].dtype());
    std::vector<Tensor> results;
    for (const Wire& wire : builder.AddOp(node.op, wires)) results.push_back(wire ? wire.tensor() : Tensor());
    CheckOutputCount(node, results.size());
    return results;
  } catch (const Error&) {
    return std::nullopt;
  }
}

DType ProbeDType(const Node& node, const PartialInputs& inputs) {
  if (!HaveDTypes(inputs)) return DType::kUndefined;
  const Prober prober(node, inputs);
  for (int rank = 0; rank <= kMostGuessedRank; ++rank) {
    if (const auto results = prober.ResultsAt(prober.All(1), rank)) return results->front().dtype();
  }
  return DType::kUndefined;
}

std::vector<PartialType> ProbeNode(const Node& node, const PartialInputs& inputs, Symbols& symbols) {
  const auto has_rank = [](const PartialType* input) { return input == nullptr || input->shape; };
  if (HaveDTypes(inputs) && std::ranges::all_of(inputs, has_rank)) return Prober(node, inputs).Infer(symbols);
  std::vector<PartialType> types(node.outputs.size());
  types[0].dtype = ProbeDType(node, inputs);
  return types;
}

}  // namespace ortlite
