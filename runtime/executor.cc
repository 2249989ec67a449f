#include "runtime/executor.h"

#include <algorithm>
#include <utility>

#include "core/backend/weight.h"
#include "core/graph/op_cast.h"
#include "core/system/float_mode.h"
#include "core/tensor/elements.h"
#include "core/tensor/value_parts.h"
#include "ops/control/in_place_context.h"
#include "runtime/limits.h"

namespace ortlite {
namespace {

bool IsOnDevice(const Value& value) {
  return value.kind() == ValueKind::kTensor && value.tensor().device() != Device::kCpu;
}

bool LeavesOnDevice(const Request& request) {
  return request.options != nullptr && request.options->results != Device::kCpu;
}

std::span<const ValueId> CapturesOf(const Node& node) { return std::span(node.inputs).last(node.capture_count); }

// Those from the position `first` on.
std::vector<Value> TakeOutputs(const Program& program, Frame& frame, size_t first = 0) {
  const Graph& graph = program.source().graph;
  std::vector<Value> outputs(graph.outputs.size() - first);
  for (size_t index = 0; index < outputs.size(); ++index) {
    const ValueId id = graph.outputs[first + index];
    if (frame.values()[id] != nullptr) {
      frame.HandOver(id, outputs[index]);
    } else {
      outputs[index] = WithElements(graph.values[id].tensor, program.context().weights);
    }
  }
  return outputs;
}

// An output may be a view of an input whose memory is to take another output. It gets memory of its own first.
void RescueOutputs(const Graph& graph, Frame& frame, std::span<const Destination> destinations, Places& places) {
  const auto is_in_danger = [&](const Tensor& tensor) {
    return std::ranges::any_of(destinations, [&](const Destination& destination) {
      const auto distance =
          reinterpret_cast<uintptr_t>(tensor.data()) - reinterpret_cast<uintptr_t>(destination.tensor().data());
      return destination.shared_inputs > 0 && distance < static_cast<uintptr_t>(destination.tensor().byte_size());
    });
  };
  const auto copy_of = [&](const Tensor& tensor) {
    Tensor copy = places.Allocate(TypeOf(tensor), tensor.device());
    places.Copy(tensor, copy);
    return copy;
  };
  for (size_t index = 0; index < graph.outputs.size(); ++index) {
    const Value* value = frame.values()[graph.outputs[index]];
    if (value == nullptr || value->kind() == ValueKind::kNone) continue;
    if (value->kind() != ValueKind::kTensor) {
      const std::span<const Tensor> parts = TensorsOf(*value);
      if (std::ranges::none_of(parts, is_in_danger)) continue;
      std::vector<Tensor> copies(parts.size());
      std::ranges::transform(parts, copies.begin(), copy_of);
      frame.Hold(graph.outputs[index], ValueOf(value->kind(), value->dtype(), std::move(copies)));
      continue;
    }
    const bool is_in_place =
        index < destinations.size() && value->tensor().data() == destinations[index].tensor().data();
    if (!is_in_place && is_in_danger(value->tensor())) frame.Hold(graph.outputs[index], copy_of(value->tensor()));
  }
}

// Those that no segment has written yet.
void DeliverOutputs(const Program& program, Frame& frame, std::span<const Destination> destinations, Places& places) {
  const Graph& graph = program.source().graph;
  RescueOutputs(graph, frame, destinations, places);
  const auto result_at = [&](size_t index) -> const Tensor& {
    const Value* value = frame.values()[graph.outputs[index]];
    if (value == nullptr) return graph.values[graph.outputs[index]].tensor;
    if (value->kind() != ValueKind::kTensor)
      Invalid("the output {} is no tensor, so it cannot be written into one", Quoted(destinations[index].name));
    return value->tensor();
  };
  // All are checked first, since one that is written may have been an input.
  for (size_t index = 0; index < destinations.size(); ++index)
    destinations[index].CheckFits(result_at(index).dtype(), result_at(index).shape());
  for (size_t index = 0; index < destinations.size(); ++index) {
    const Tensor& result = result_at(index);
    Tensor& target = destinations[index].tensor();
    if (frame.values()[graph.outputs[index]] == nullptr && !HasElements(result)) {
      places.Copy(WithElements(result, program.context().weights), target);
    } else if (result.data() != target.data()) {
      places.Copy(result, target);
    }
  }
}

// Forgets what is logged while it lives. That is for an operator's own memory, which is freed before a run is undone.
class DiscardedUndoLog {
 public:
  explicit DiscardedUndoLog(UndoLog& log) : log_(log), earlier_(std::exchange(log, {})) {}
  DiscardedUndoLog(const DiscardedUndoLog&) = delete;
  DiscardedUndoLog& operator=(const DiscardedUndoLog&) = delete;
  ~DiscardedUndoLog() { log_ = std::move(earlier_); }

 private:
  UndoLog& log_;
  UndoLog earlier_;
};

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
    --executor_.depth_;
  }

  Frame& operator*() const { return frame_; }

 private:
  Executor& executor_;
  Frame& frame_;
};

class Executor::NodeContext final : public InPlaceContext {
 public:
  NodeContext(Executor& executor, const Program& program, int node, Frame& outer)
      : executor_(executor), program_(program), node_(node), outer_(outer) {}

  Threads& threads() override { return executor_.threads(); }
  uint64_t NextSeed() override { return executor_.NextSeed(); }
  uint64_t NextDraw(const void* stream) override { return executor_.NextDraw(stream); }
  TensorMover& mover() override { return executor_.places_; }

  std::vector<Value> RunSubgraph(int index, std::vector<Value> inputs) override {
    return Run(index, std::move(inputs), {});
  }

  std::vector<Value> RunSubgraphInPlace(int index, std::vector<Value> inputs, std::span<const Value> targets) override {
    const Graph& graph = program_.Subprogram(node_, index).source().graph;
    std::vector<Destination> destinations;
    destinations.reserve(targets.size());
    for (size_t output = 0; output < targets.size(); ++output)
      destinations.push_back({graph.values[graph.outputs[output]].name, &targets[output], 1});
    const DiscardedUndoLog discarded(executor_.undo_log());
    return Run(index, std::move(inputs), destinations);
  }

 private:
  std::vector<Value> Run(int index, std::vector<Value> inputs, std::span<const Destination> destinations) {
    executor_.StartRound();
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
    for (size_t output = 0; output < destinations.size(); ++output) {
      const Destination& destination = destinations[output];
      if (destination.value->kind() == ValueKind::kTensor && IsUsableInPlace(destination.tensor()))
        frame.SetDestination(graph.outputs[output], destination);
    }
    executor_.RunNodes(body, frame, OutputPlace::kWhereMade);
    return TakeOutputs(body, frame);
  }

  Executor& executor_;
  const Program& program_;
  int node_;
  Frame& outer_;
};

Executor::Executor(std::unique_ptr<Threads> threads, std::optional<uint64_t> seed)
    : threads_(std::move(threads)), random_(SharedStreamsScope::CurrentOrNew(seed)) {}

// The device may still be working on what the members hold.
Executor::~Executor() {
  if (places_.queue() != nullptr) places_.queue()->Abandon();
}

void Executor::ReleaseMemory() {
  segments_.ReleaseMemory();
  places_.ReleaseIdle();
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
  monitor_.StartRun(request.options, request.profile);
  monitor_.CheckCancelled();
  std::vector<Value> outputs;
  Guarded([&] {
    places_.StartRun(program.context(), request.sharing);
    paces_rounds_ = places_.queue() != nullptr && request.waits && monitor_.can_stop();
    outputs = RunModelGraph(program, request);
    if (LeavesOnDevice(request)) {
      for (Value& output : outputs) output = places_.LeaveOnDevice(std::move(output));
    }
    places_.FinishRun(request.waits);
  });
  if (request.waits) segments_.queued().Settle();
  return outputs;
}

void Executor::Synchronize() {
  if (places_.queue() == nullptr) return;
  Guarded([&] { places_.queue()->Finish(); });
  segments_.queued().Settle();
}

// A device finds bad data late, so its fault came before whatever the host has met since.
void Executor::Guarded(FunctionRef<void()> work) {
  try {
    work();
    undo_log().Commit();
  } catch (...) {
    const std::optional<KernelFault> fault = places_.queue() != nullptr ? places_.queue()->Abandon() : std::nullopt;
    segments_.Abandon();
    undo_log().Undo();
    if (fault) segments_.queued().Report(*fault);
    segments_.queued().Settle();
    throw;
  }
}

std::vector<Value> Executor::RunModelGraph(const Program& program, const Request& request) {
  const Graph& graph = program.source().graph;
  const OpenFrame open(*this, graph, request.inputs.size());
  Frame& frame = *open;
  for (size_t index = 0; index < request.inputs.size(); ++index) {
    std::optional<Value> stand_in = places_.StandInFor(*request.inputs[index]);
    stand_in ? frame.Hold(graph.inputs[index], *std::move(stand_in))
             : frame.Lend(graph.inputs[index], *request.inputs[index]);
  }
  const bool returns_on_device = LeavesOnDevice(request) && request.destinations.size() < graph.outputs.size();
  OutputPlace output_place = returns_on_device ? OutputPlace::kWhereMade : OutputPlace::kHost;
  for (size_t index = 0; index < request.destinations.size(); ++index) {
    const Destination& destination = request.destinations[index];
    if (IsUsableInPlace(destination.tensor())) frame.SetDestination(graph.outputs[index], destination);
    if (IsOnDevice(*destination.value)) output_place = OutputPlace::kWhereMade;
  }
  threads_->Enter([&] { RunNodes(program, frame, output_place); });
  DeliverOutputs(program, frame, request.destinations, places_);
  std::vector<Value> outputs = TakeOutputs(program, frame, request.destinations.size());
  if (returns_on_device) return outputs;
  for (Value& output : outputs) MoveToHost(output);
  return outputs;
}

PlanDescription Executor::Describe(const Program& program, std::span<const Value* const> inputs,
                                   FunctionRef<void()> before_running) {
  const StandardFloatMode float_mode;
  monitor_.StartRun(nullptr, nullptr);
  places_.StartRun(program.context(), {});
  const AnalyzedGraph& source = program.source();
  const OpenFrame open(*this, source.graph, inputs.size());
  Frame& frame = *open;
  for (size_t index = 0; index < inputs.size(); ++index) frame.Lend(source.graph.inputs[index], *inputs[index]);
  PlanDescription description;
  for (int begin = 0, end = 0; begin < std::ssize(source.graph.nodes); begin = end) {
    const std::shared_ptr<const Plan> plan =
        source.dynamic[begin] ? nullptr : PlanAt(program, begin, frame, OutputPlace::kHost);
    plan != nullptr ? description.AddSegment(*plan, program.context())
                    : description.AddDynamicNode(source.graph.nodes[begin]);
    end = plan != nullptr ? plan->structure->end : begin + 1;
    if (std::find(source.dynamic.begin() + end, source.dynamic.end(), false) == source.dynamic.end()) continue;
    before_running();
    const auto run = [&] {
      plan != nullptr ? segments_.Run(plan, program.context(), frame) : RunDynamicNode(program, begin, frame);
    };
    Guarded([&] { threads_->Enter(run); });
  }
  Synchronize();
  places_.FinishRun(true);
  return description;
}

void Executor::RunNodes(const Program& program, Frame& frame, OutputPlace output_place) {
  const AnalyzedGraph& source = program.source();
  for (int next = 0; next < std::ssize(source.graph.nodes);) {
    if (source.dynamic[next]) {
      RunDynamicNode(program, next++, frame);
    } else {
      const std::shared_ptr<const Plan> plan = PlanAt(program, next, frame, output_place);
      segments_.Run(plan, program.context(), frame);
      next = plan->structure->end;
    }
  }
}

std::shared_ptr<const Plan> Executor::PlanAt(const Program& program, int begin, Frame& frame,
                                             OutputPlace output_place) {
  const auto fetch = [&](ValueId id) {
    if (!IsOnDevice(frame[id])) return places_.AwaitHostMemory();
    frame.Hold(id, places_.MovedTo(frame[id].tensor(), Device::kCpu));
  };
  return program.PlanAt(begin, {frame.values(), fetch}, output_place);
}

// Work that has been queued cannot be taken back.
void Executor::StartRound() {
  constexpr int64_t kMostQueuedRounds = 8;
  if (paces_rounds_ && ++rounds_ % kMostQueuedRounds == 0) places_.queue()->Finish();
  monitor_.CheckCancelled();
}

void Executor::MoveToHost(Value& value) {
  if (IsOnDevice(value)) value = places_.MovedTo(value.tensor(), Device::kCpu);
}

void Executor::RunDynamicNode(const Program& program, int index, Frame& frame) {
  monitor_.CheckCancelled();
  const AnalyzedGraph& source = program.source();
  const Node& node = source.graph.nodes[index];
  std::vector<Value> inputs(node.inputs.size() - node.capture_count);
  for (size_t position = 0; position < inputs.size(); ++position) {
    const ValueId id = node.inputs[position];
    if (id == kNoValue) continue;
    const Tensor& constant = source.graph.values[id].tensor;
    inputs[position] = IsConstant(constant) ? Value(WithElements(constant, program.context().weights)) : frame[id];
    if (IsOnDevice(inputs[position]) && NeedsOnHost(*node.op, static_cast<int>(position))) MoveToHost(inputs[position]);
  }
  // The operator may change a sequence in place that only `inputs` holds.
  for (const ValueId id : std::span(node.inputs).first(inputs.size())) {
    if (id != kNoValue && source.last_use[id] == index && std::ranges::count(CapturesOf(node), id) == 0) {
      frame.ReleaseSequence(id);
    }
  }
  places_.AwaitHostMemory();
  NodeContext context(*this, program, index, frame);
  const auto start = monitor_.StartStep();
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
  if (monitor_.profiles() && node.subgraphs.empty()) monitor_.Record({"dynamic"}, {&node}, start);
  for (size_t position = 0; position < node.outputs.size(); ++position) {
    if (source.last_use[node.outputs[position]] > index)
      frame.Hold(node.outputs[position], std::move(outputs[position]));
  }
  for (const ValueId input : node.inputs) {
    if (input != kNoValue && source.last_use[input] == index) frame.Release(input);
  }
}

}  // namespace ortlite
