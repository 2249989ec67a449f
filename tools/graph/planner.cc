#include "tools/graph/planner.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/elements.h"
#include "core/platform.h"
#include "runtime/executor.h"
#include "runtime/model_state.h"
#include "runtime/weights/weights.h"
#include "tools/inputs/seeded.h"

namespace ortlite::cli {
namespace {

using Orders = std::map<const Kernel*, AxisOrder>;

// Plans keep no strides, so they are taken down as the kernels are prepared.
class WatchedBackend final : public Backend {
 public:
  WatchedBackend(std::shared_ptr<const Backend> inner, Orders& orders) : inner_(std::move(inner)), orders_(orders) {}

  std::optional<Offer> Consider(const OpPointer& op, const Operands& operands) const override {
    std::optional<Offer> offer = inner_->Consider(op, operands);
    if (!offer) return offer;
    offer->prepare = [this, prepare = offer->prepare](const Operands& placed, WeightCache& weights) {
      std::unique_ptr<Kernel> kernel = prepare(placed, weights);
      orders_[kernel.get()] = OrderOf(placed.outputs[0].shape(), placed.outputs[0].strides);
      return kernel;
    };
    return offer;
  }

  Device device() const override { return inner_->device(); }
  std::shared_ptr<void> Allocate(int64_t bytes) const override { return inner_->Allocate(bytes); }
  void Upload(const void* host, int64_t bytes, void* device) const override { inner_->Upload(host, bytes, device); }
  void Download(const void* device, int64_t bytes, void* host) const override { inner_->Download(device, bytes, host); }
  std::unique_ptr<DeviceQueue> OpenQueue() const override { return inner_->OpenQueue(); }

 private:
  std::shared_ptr<const Backend> inner_;
  Orders& orders_;
};

// With `inputs` as its inputs, in their order.
Graph LoadGraph(const std::string& path, const ModelOptions& options, const std::vector<NamedValue>& inputs,
                PlanningContext& context) {
  const auto ignore = [](std::string_view) {};
  const auto load = [&](Graph& graph) { LoadWeights(graph, WeightOptionsFor(options), context); };
  ImportedModel model =
      ImportModel(std::make_shared<InputFile>(path), {ignore, load, options.operators, nullptr, options.limits});
  std::vector<ValueId> fed;
  for (const NamedValue& input : inputs) {
    fed.push_back(
        model.graph.inputs[std::ranges::find(model.inputs, input.name, &ValueInfo::name) - model.inputs.begin()]);
    model.graph.values[fed.back()].tensor = {};
  }
  model.graph.inputs = fed;
  return std::move(model.graph);
}

// Runs the graph for the values that later segments are planned by.
void ComputeDecisiveValues(const AnalyzedGraph& source, PlanningContext& context, int threads,
                           std::vector<Value>& values) {
  Graph graph = source.graph;
  graph.outputs.clear();
  for (const Node& node : graph.nodes) {
    for (int index = 0; index < std::ssize(node.inputs); ++index) {
      const ValueId id = node.inputs[index];
      if (id == kNoValue || graph.values[id].tensor.dtype() != DType::kUndefined) continue;
      if (node.op->ReadsValue(index) || source.shape_derived[id]) graph.outputs.push_back(id);
    }
    if (dynamic_cast<const DynamicOp*>(node.op.get()) == nullptr) continue;
    std::ranges::copy_if(node.outputs, std::back_inserter(graph.outputs),
                         [&](ValueId id) { return source.last_use[id] >= 0; });
  }
  std::vector<Value> inputs;
  for (const ValueId id : graph.inputs) {
    const bool hollow = values[id].kind() == ValueKind::kTensor && !HasElements(values[id].tensor());
    inputs.push_back(hollow ? SeededValue({graph.values[id].name}, TypeOf(values[id].tensor()), 0) : values[id]);
  }
  const std::vector<Value> results =
      Executor(threads > 0 ? threads : AvailableCores(), 0).Run(Program(graph, context), inputs);
  for (size_t index = 0; index < results.size(); ++index) values[graph.outputs[index]] = results[index];
}

void AddSegment(const Plan& plan, const Orders& orders, PlanSummary& summary) {
  std::map<int, ArenaBlock> blocks;
  for (const Step& step : plan.steps) {
    const int number = static_cast<int>(summary.steps.size());
    const auto use = [&](int index) {
      if (index < 0) return;
      const Buffer& buffer = plan.buffers[index];
      if (buffer.kind != Buffer::Kind::kArena || buffer.home != 0 || buffer.offset < 0) return;
      blocks.try_emplace(index, ArenaBlock{buffer.offset, buffer.bytes, number, number, index == step.scratch})
          .first->second.last_step = number;
    };
    for (const Place& place : step.inputs) use(place.buffer);
    for (const Place& place : step.outputs) use(place.buffer);
    use(step.scratch);
    const auto order = orders.find(step.kernel.get());
    PlannedStep planned = {
        .kernel = step.kernel->info().name, .output_shape = step.output_shape, .flops = step.kernel->info().flops};
    planned.output_order =
        order != orders.end() ? order->second : RowMajorOrder(static_cast<int>(step.output_shape.size()));
    for (const Node* node : step.nodes) {
      planned.nodes.push_back(node->name);
      planned.op_types.push_back(node->op_type);
    }
    summary.steps.push_back(std::move(planned));
  }
  for (const auto& [index, block] : blocks) summary.blocks.push_back(block);
  int64_t bytes = 0;
  for (const int64_t part : plan.arena_bytes) bytes += part;
  summary.arena_bytes = std::max(summary.arena_bytes, bytes);
  summary.thread_scratch_bytes = std::max(summary.thread_scratch_bytes, plan.worker_scratch_bytes);
}

}  // namespace

PlanSummary SummarizePlan(const std::string& path, const ModelOptions& options, const std::vector<NamedValue>& inputs) {
  Orders orders;
  PlanningContext context;
  Configure(context, options);
  for (std::shared_ptr<const Backend>& backend : context.backends)
    backend = std::make_shared<WatchedBackend>(backend, orders);
  const Program program(LoadGraph(path, options, inputs, context), context);
  const Graph& graph = program.source().graph;
  std::vector<Value> values(graph.values.size());
  for (size_t index = 0; index < inputs.size(); ++index) values[graph.inputs[index]] = inputs[index].value;
  std::vector<const Value*> pointers(values.size());
  std::ranges::transform(values, pointers.begin(), [](const Value& value) { return &value; });

  PlanSummary summary;
  bool computed = false;
  for (int next = 0; next < std::ssize(graph.nodes);) {
    const Node& node = graph.nodes[next];
    if (dynamic_cast<const DynamicOp*>(node.op.get()) != nullptr) {
      summary.steps.push_back({"dynamic", {node.name}, {node.op_type}});
      summary.has_subgraphs = summary.has_subgraphs || !node.subgraphs.empty();
      ++next;
      continue;
    }
    if (next > 0 && !std::exchange(computed, true))
      ComputeDecisiveValues(program.source(), context, options.load_threads, values);
    const std::shared_ptr<const Plan> plan = program.PlanAt(next, pointers);
    AddSegment(*plan, orders, summary);
    for (const Result& result : plan->results) {
      if (values[result.value].kind() == ValueKind::kNone)
        values[result.value] = Placeholder(result.type.dtype, result.type.shape);
    }
    next = plan->end;
  }
  return summary;
}

}  // namespace ortlite::cli
