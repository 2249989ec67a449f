#include "runtime/weights/weights.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <utility>

#include "backends/cpu/simd/gemm_bfloat16.h"
#include "core/backend/weight.h"
#include "ops/tensor/constant.h"
#include "runtime/onnx/stored_tensor.h"
#include "runtime/weights/folding.h"
#include "runtime/weights/nbits.h"
#include "runtime/weights/reader.h"
#include "runtime/weights/rounding.h"
#include "runtime/weights/uses.h"

namespace ortlite {
namespace {

// Weights that are in memory already are packed this much at a time, since both forms exist meanwhile.
constexpr int64_t kBatchBytes = 16 << 20;

struct Holder {
  Graph* graph;
  ValueId value;

  Tensor& tensor() const { return graph->values[value].tensor; }
};

// A large constant, which several graphs may share, and the forms that they want of it.
struct Demand {
  Tensor source;
  bool has_readers = false;
  Uses plain_uses = 0;
  std::map<std::optional<int>, std::vector<Holder>> forms;  // By panel axis.
  std::vector<Holder> indifferent;                          // They take any form.
};

class Loader {
 public:
  explicit Loader(const WeightOptions& options)
      : options_(options), reader_(options.panels, options.memory, options.threads) {}

  void Load(Graph& main, PlanningContext& context) {
    if (options_.panels) ForEachGraph(main, [&](Graph& graph) { FoldIntoWeights(graph, reader_, context, consumed_); });
    if (options_.panels) PackNBitsWeights(main, reader_);
    if (options_.bfloat16) rounding_.emplace(main);
    ForEachGraph(main, [&](Graph& graph) { Collect(graph); });
    for (Demand& weight : weights_) {
      if (StoredOf(weight.source) != nullptr) Request(weight);
    }
    Flush();
    int64_t bytes = 0;
    for (Demand& weight : weights_) {
      if (!HasElements(weight.source)) continue;
      bytes += weight.source.byte_size();
      Request(weight);
      if (bytes < kBatchBytes) continue;
      Flush();
      bytes = 0;
    }
    Flush();
  }

 private:
  std::optional<int> AxisFor(const Demand& weight, Uses uses) const {
    return options_.panels ? PanelAxis(weight.source, uses) : std::nullopt;
  }

  void Want(Demand& weight, Uses uses, Holder holder) {
    const std::optional<int> axis = AxisFor(weight, uses);
    if (!axis) weight.plain_uses |= uses;
    (uses == 0 ? weight.indifferent : weight.forms[axis]).push_back(holder);
  }

  // Takes the large constants out of a graph, and notes what it wants in their place.
  void Collect(Graph& graph) {
    const UseAnalysis uses(graph);
    std::vector<Demand*> weight_of(graph.values.size(), nullptr);
    std::vector<Uses> own_uses(graph.values.size(), 0);
    for (size_t value = 0; value < weight_of.size(); ++value) {
      Tensor& tensor = graph.values[value].tensor;
      if (tensor.dtype() == DType::kUndefined || tensor.byte_size() < kLargeTensorBytes) continue;
      if (!HasElements(tensor) && StoredOf(tensor) == nullptr) continue;  // It is packed already.
      Demand*& weight = by_identity_[IdentityOf(tensor)];
      if (weight == nullptr) weight = &weights_.emplace_back(Demand{tensor});
      weight_of[value] = weight;
      tensor = {};
    }
    for (const ValueId output : graph.outputs) own_uses[output] = kElements;
    for (Node& node : graph.nodes) {
      for (int index = 0; index < std::ssize(node.inputs); ++index) {
        const ValueId value = node.inputs[index];
        if (value == kNoValue || weight_of[value] == nullptr) continue;
        weight_of[value]->has_readers = true;
        const Uses use = uses.By(node, index);
        // A value of its own lets a product have panels where others need elements.
        if (uses.IsFixed(value) && use != uses.Of(value) && AxisFor(*weight_of[value], use)) {
          node.inputs[index] = graph.AddValue(graph.values[value].name);
          Want(*weight_of[value], use, {&graph, node.inputs[index]});
        } else {
          own_uses[value] |= use;
        }
      }
    }
    for (ValueId value = 0; value < std::ssize(weight_of); ++value) {
      if (weight_of[value] != nullptr) Want(*weight_of[value], own_uses[value], {&graph, value});
    }
  }

  // The row-major form where that needs no reading.
  std::optional<Tensor> AsItLies(const Demand& weight) const {
    const StoredTensor* stored = StoredOf(weight.source);
    if (stored == nullptr) return weight.source;
    const bool aligned = stored->offset() % ByteCount(weight.source.dtype(), 1) == 0;
    if (!options_.mmap || (!aligned && weight.plain_uses != kGatheredTable)) return std::nullopt;
    const std::shared_ptr<void> mapping = stored->file().Mapping();
    if (mapping == nullptr) return std::nullopt;
    const std::shared_ptr<void> own(mapping, static_cast<std::byte*>(mapping.get()) + stored->offset());
    return Tensor::Borrow(weight.source.dtype(), weight.source.shape(), own.get(), Device::kCpu, own);
  }

  bool Rounds(const Demand& weight, std::optional<int> axis) const {
    return rounding_ && axis && rounding_->Rounds(weight.source, *axis);
  }

  // Gather reads panels that keep a matrix's type, so a table that is tied to a product needs no form of its own.
  void TieTable(Demand& weight) const {
    const bool is_matrix = weight.source.rank() == 2 && kFloatTypes.Has(weight.source.dtype());
    if (!is_matrix || weight.plain_uses != kGatheredTable || weight.forms.size() < 2) return;
    if (reader_.StorageOfPanels(weight.source) != weight.source.dtype()) return;
    if (Rounds(weight, std::next(weight.forms.begin())->first)) return;
    const std::vector<Holder> gathers = std::move(weight.forms.extract(std::nullopt).mapped());
    std::vector<Holder>& products = weight.forms.begin()->second;
    products.insert(products.end(), gathers.begin(), gathers.end());
  }

  void Request(Demand& weight) {
    TieTable(weight);
    // What nothing reads is kept, since a run may ask for it, unless it has gone into another weight.
    if (weight.has_readers || !weight.forms.empty() || !consumed_.contains(weight.source.owner())) {
      std::vector<Holder>& first = weight.forms.empty() ? weight.forms[std::nullopt] : weight.forms.begin()->second;
      first.insert(first.end(), weight.indifferent.begin(), weight.indifferent.end());
    }
    for (auto& [axis, holders] : weight.forms) {
      if (const std::optional<Tensor> ready = axis ? std::nullopt : AsItLies(weight)) {
        for (const Holder& holder : holders) holder.tensor() = *ready;
      } else {
        requests_.push_back({weight.source, axis, !axis && weight.plain_uses == kGatheredTable, Rounds(weight, axis)});
        waiting_.push_back(std::move(holders));
      }
    }
    weight = {};
  }

  void Flush() {
    const std::vector<Tensor> results = reader_.Read(requests_);
    for (size_t index = 0; index < results.size(); ++index) {
      for (const Holder& holder : waiting_[index]) holder.tensor() = results[index];
    }
    requests_.clear();
    waiting_.clear();
  }

  const WeightOptions& options_;
  WeightReader reader_;
  std::optional<WeightRounding> rounding_;
  std::set<std::shared_ptr<void>> consumed_;
  std::deque<Demand> weights_;
  std::map<ConstantIdentity, Demand*> by_identity_;
  std::vector<WeightRequest> requests_;
  std::vector<std::vector<Holder>> waiting_;  // By request.
};

}  // namespace

WeightOptions WeightOptionsFor(const ModelOptions& options) {
  WeightOptions weights = {.memory = options.memory, .mmap = options.mmap, .threads = options.load_threads};
  const std::vector<Isa> available = AvailableIsas();
  if (options.optimize && options.device == Device::kCpu && !available.empty()) {
    weights.panels = options.isa.value_or(available.front());
    weights.bfloat16 =
        options.precision == Precision::kBfloat16 && cpu::Bfloat16RoutinesFor(*weights.panels) != nullptr;
  }
  return weights;
}

void LoadWeights(Graph& graph, const WeightOptions& options, PlanningContext& context) {
  Loader(options).Load(graph, context);
}

void SetOutputs(Graph& graph, std::vector<ValueId> outputs) {
  std::vector<const Node*> producers(graph.values.size(), nullptr);
  for (const Node& node : graph.nodes) {
    for (const ValueId output : node.outputs) producers[output] = &node;
  }
  for (ValueId& output : outputs) {
    ValueId source = output;
    while (producers[source] != nullptr && dynamic_cast<const IdentityOp*>(producers[source]->op.get()) != nullptr &&
           producers[source]->outputs.size() == 1) {
      source = producers[source]->inputs[0];
    }
    const GraphValue value = graph.values[source];
    if (WeightOf(value.tensor) != nullptr) {
      output = graph.AddValue(value.name, WithElements(value.tensor));
    } else if (producers[source] == nullptr && !HasElements(value.tensor) &&
               std::ranges::count(graph.inputs, source) == 0) {
      Unsupported("the tensor {} went into a weight when the model was loaded. Load it without optimization to get it",
                  Quoted(value.name));
    }
  }
  graph.outputs = std::move(outputs);
}

}  // namespace ortlite
