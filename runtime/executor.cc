// The executor's way through graphs. executor_segment.cc runs their planned segments.
#include "runtime/executor.h"

#include <algorithm>
#include <utility>

#include "core/elements.h"
#include "core/float_mode.h"
#include "core/op_cast.h"
#include "core/panels.h"
#include "ops/control/flow.h"
#include "runtime/limits.h"

namespace ortlite {
namespace {

Tensor WithElements(const Tensor& constant, PlanningContext& context) {
  const std::shared_ptr<const Panels> panels = PanelsOf(constant);
  return panels == nullptr ? constant : panels->Restored(context.weights);
}

std::span<const ValueId> CapturesOf(const Node& node) { return std::span(node.inputs).last(node.capture_count); }

std::vector<Value> TakeOutputs(const Program& program, Frame& frame) {
  const Graph& graph = program.source().graph;
  std::vector<Value> outputs(graph.outputs.size());
  for (size_t index = 0; index < outputs.size(); ++index) {
    const ValueId id = graph.outputs[index];
    if (frame.values()[id] != nullptr) {
      frame.HandOver(id, outputs[index]);
    } else {
      outputs[index] = WithElements(graph.values[id].tensor, program.context());
    }
  }
  return outputs;
}

void Deliver(const Tensor& tensor, const Destination& destination) {
  destination.CheckFits(tensor.dtype(), tensor.shape());
  CopyElements(tensor, 0, destination.tensor(), 0, tensor.size());
}

// Those that no segment has written yet.
void DeliverOutputs(const Program& program, const Frame& frame, std::span<const Destination> destinations) {
  const Graph& graph = program.source().graph;
  for (size_t index = 0; index < destinations.size(); ++index) {
    const Destination& destination = destinations[index];
    const Value* value = frame.values()[graph.outputs[index]];
    const Tensor& constant = graph.values[graph.outputs[index]].tensor;
    if (value == nullptr && HasElements(constant)) {
      Deliver(constant, destination);
    } else if (value == nullptr) {
      Deliver(WithElements(constant, program.context()), destination);
    } else if (value->kind() != ValueKind::kTensor) {
      Invalid("the output {} is no tensor, so it cannot be written into one", Quoted(destination.name));
    } else if (value != destination.value) {
      Deliver(value->tensor(), destination);
    }
  }
}

}  // namespace

// The next frame, for one run of a graph.
class Executor::OpenFrame {
 public:
  OpenFrame(Executor& executor, const Graph& graph, size_t input_count)
      : executor_(executor),
        frame_(executor.depth_ < executor.frames_.size() ? executor.frames_[executor.depth_]
                                                         : executor.frames_.emplace_back()) {
    if (input_count != graph.inputs.size()) {
      Invalid("a graph with {} inputs was given {}", graph.inputs.size(), input_count);
    }
    frame_.Open(graph.values.size());
    ++executor_.depth_;
  }
  OpenFrame(const OpenFrame&) = delete;
  OpenFrame& operator=(const OpenFrame&) = delete;
  ~OpenFrame() {
    frame_.Close();
    executor_.owners_.clear();
    --executor_.depth_;
  }

  Frame& operator*() const { return frame_; }

 private:
  Executor& executor_;
  Frame& frame_;
};

class Executor::NodeContext final : public DynamicContext {
 public:
  NodeContext(Executor& executor, const Program& program, int node, Frame& outer)
      : executor_(executor), program_(program), node_(node), outer_(outer) {}

  Threads& threads() override { return executor_.threads(); }
  uint64_t NextSeed() override { return executor_.NextSeed(); }
  uint64_t NextDraw(const void* stream) override { return executor_.NextDraw(stream); }

  std::vector<Value> RunSubgraph(int index, std::vector<Value> inputs) override {
    executor_.CheckCancelled();
    const Node& node = program_.source().graph.nodes[node_];
    const std::span<const ValueId> captures = CapturesOf(node);
    const Program& body = program_.Subprogram(node_, index);
    const Graph& graph = body.source().graph;
    const OpenFrame open(executor_, graph, inputs.size() + captures.size());
    Frame& frame = *open;
    auto id = graph.inputs.begin();
    for (Value& input : inputs) frame.Hold(*id++, std::move(input));
    const bool runs_once = As<BranchingOp>(*node.op) != nullptr;
    const auto passes_on = [&](ValueId capture) { return runs_once && program_.source().last_use[capture] == node_; };
    for (const ValueId capture : captures) {
      if (passes_on(capture) && outer_[capture].kind() == ValueKind::kSequence) {
        frame.Hold(*id++, outer_[capture]);
      } else {
        frame.Lend(*id++, outer_[capture]);
      }
    }
    // A sequence can change in place only once all other holders have let go of it.
    for (const ValueId capture : captures) {
      if (passes_on(capture)) outer_.ReleaseSequence(capture);
    }
    for (const ValueId input : graph.inputs) {
      if (body.source().last_use[input] < 0) frame.Release(input);
    }
    executor_.RunNodes(body, frame);
    return TakeOutputs(body, frame);
  }

 private:
  Executor& executor_;
  const Program& program_;
  int node_;
  Frame& outer_;
};

Executor::Executor(std::unique_ptr<Threads> threads, std::optional<uint64_t> seed)
    : threads_(std::move(threads)), random_(SharedStreamsScope::CurrentOrNew(seed)) {}

void Executor::ReleaseMemory() {
  recordings_.clear();
  arenas_.clear();
  worker_scratch_ = {};
  arena_bytes_ = 0;
  results_.Release();
  frames_.clear();
}

std::vector<Value> Executor::Run(const Program& program, const std::vector<Value>& inputs,
                                 std::vector<StepProfile>* profile) {
  std::vector<const Value*> pointers;
  pointers.reserve(inputs.size());
  for (const Value& input : inputs) pointers.push_back(&input);
  return Serve(program, {.inputs = pointers, .profile = profile});
}

std::vector<Value> Executor::Serve(const Program& program, const Request& request) {
  const StandardFloatMode float_mode;
  const RunOptions* options = request.options;
  stop_ = options != nullptr && (options->cancelled || options->deadline) ? options : nullptr;
  profile_ = request.profile;
  if (profile_ != nullptr) run_start_ = Clock::now();
  CheckCancelled();

  const Graph& graph = program.source().graph;
  const OpenFrame open(*this, graph, request.inputs.size());
  Frame& frame = *open;
  for (size_t index = 0; index < request.inputs.size(); ++index)
    frame.Lend(graph.inputs[index], *request.inputs[index]);
  for (size_t index = 0; index < request.destinations.size(); ++index) {
    frame.SetDestination(graph.outputs[index], request.destinations[index]);
  }
  threads_->Enter([&] { RunNodes(program, frame); });
  results_.FinishRun();
  if (request.destinations.empty()) return TakeOutputs(program, frame);
  DeliverOutputs(program, frame, request.destinations);
  return {};
}

PlanDescription Executor::Describe(const Program& program, std::span<const Value* const> inputs,
                                   FunctionRef<void()> before_running) {
  const StandardFloatMode float_mode;
  stop_ = nullptr;
  profile_ = nullptr;
  const AnalyzedGraph& source = program.source();
  const OpenFrame open(*this, source.graph, inputs.size());
  Frame& frame = *open;
  for (size_t index = 0; index < inputs.size(); ++index) frame.Lend(source.graph.inputs[index], *inputs[index]);
  PlanDescription description;
  for (int begin = 0, end = 0; begin < std::ssize(source.graph.nodes); begin = end) {
    const std::shared_ptr<const Plan> plan = source.dynamic[begin] ? nullptr : program.PlanAt(begin, frame.values());
    plan != nullptr ? description.AddSegment(*plan, program.context())
                    : description.AddDynamicNode(source.graph.nodes[begin]);
    end = plan != nullptr ? plan->end : begin + 1;
    if (std::find(source.dynamic.begin() + end, source.dynamic.end(), false) == source.dynamic.end()) continue;
    before_running();
    threads_->Enter(
        [&] { plan != nullptr ? RunSegment(plan, program.context(), frame) : RunDynamicNode(program, begin, frame); });
  }
  return description;
}

void CheckCancelled(const RunOptions& options) {
  if (options.cancelled && options.cancelled()) Fail(ErrorKind::kCancelled, "the run was cancelled");
  if (options.deadline && std::chrono::steady_clock::now() >= *options.deadline) {
    Fail(ErrorKind::kCancelled, "the run passed its deadline");
  }
}

void Executor::CheckCancelled() const {
  if (stop_ != nullptr) ortlite::CheckCancelled(*stop_);
}

void Executor::RunNodes(const Program& program, Frame& frame) {
  const AnalyzedGraph& source = program.source();
  for (int next = 0; next < std::ssize(source.graph.nodes);) {
    if (source.dynamic[next]) {
      RunDynamicNode(program, next++, frame);
    } else {
      const std::shared_ptr<const Plan> plan = program.PlanAt(next, frame.values());
      RunSegment(plan, program.context(), frame);
      next = plan->end;
    }
  }
}

void Executor::RunDynamicNode(const Program& program, int index, Frame& frame) {
  CheckCancelled();
  const AnalyzedGraph& source = program.source();
  const Node& node = source.graph.nodes[index];
  std::vector<Value> inputs(node.inputs.size() - node.capture_count);
  for (size_t position = 0; position < inputs.size(); ++position) {
    const ValueId id = node.inputs[position];
    if (id == kNoValue) continue;
    const Tensor& constant = source.graph.values[id].tensor;
    inputs[position] = IsConstant(constant) ? Value(WithElements(constant, program.context())) : frame[id];
  }
  // The operator may change a sequence in place that only `inputs` holds.
  for (const ValueId id : std::span(node.inputs).first(inputs.size())) {
    if (id != kNoValue && source.last_use[id] == index && std::ranges::count(CapturesOf(node), id) == 0) {
      frame.ReleaseSequence(id);
    }
  }
  NodeContext context(*this, program, index, frame);
  const Clock::time_point start = profile_ != nullptr ? Clock::now() : Clock::time_point();
  std::vector<Value> outputs;
  try {
    if (!inputs.empty() && inputs[0].kind() == ValueKind::kTensor && !node.first_input_types.Has(inputs[0].dtype())) {
      Invalid("the first input is {}, but must be {}", Name(inputs[0].dtype()), ToString(node.first_input_types));
    }
    outputs = static_cast<const DynamicOp&>(*node.op).Evaluate(inputs, context);
    if (outputs.size() < node.outputs.size()) {
      Invalid("it names {} outputs, but gives {}", node.outputs.size(), outputs.size());
    }
    for (const Value& output : outputs) {
      if (output.kind() == ValueKind::kTensor) RequireRankWithin(program.context().limits, output.tensor().rank());
    }
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCancelled) throw;
    RethrowIn(node, error);
  }
  // The steps of a subgraph are listed by themselves.
  if (profile_ != nullptr && node.subgraphs.empty()) Record({"dynamic"}, {&node}, start);
  for (size_t position = 0; position < node.outputs.size(); ++position) {
    if (source.last_use[node.outputs[position]] > index)
      frame.Hold(node.outputs[position], std::move(outputs[position]));
  }
  for (const ValueId input : node.inputs) {
    if (input != kNoValue && source.last_use[input] == index) frame.Release(input);
  }
}

void Executor::Record(StepProfile step, const std::vector<const Node*>& nodes, Clock::time_point start) {
  step.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  step.start_seconds = std::chrono::duration<double>(start - run_start_).count();
  for (const Node* node : nodes) {
    step.nodes.push_back(node->name);
    step.op_types.push_back(node->op_type);
  }
  profile_->push_back(std::move(step));
}

}  // namespace ortlite
