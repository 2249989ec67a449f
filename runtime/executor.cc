#include "runtime/executor.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <utility>

#include "core/elements.h"
#include "core/float_mode.h"
#include "core/panels.h"
#include "runtime/memory_checks.h"

namespace ortlite {
namespace {

Tensor WithElements(const Tensor& constant, PlanningContext& context) {
  const std::shared_ptr<const Panels> panels = PanelsOf(constant);
  return panels == nullptr ? constant : panels->Restored(context.weights);
}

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

void CheckFits(const Destination& destination, DType dtype, const Shape& shape) {
  const Tensor& tensor = destination.value->tensor();
  if (tensor.dtype() == dtype && tensor.shape() == shape) return;
  Invalid("the output {} is {}, but the tensor given for it is {}", Quoted(destination.name), ToString({dtype, shape}),
          ToString(TypeOf(tensor)));
}

// Copies of a Tensor share its elements, so a constant one does not protect them.
Tensor& Writable(const Destination& destination) { return const_cast<Tensor&>(destination.value->tensor()); }

void Deliver(const Tensor& tensor, const Destination& destination) {
  CheckFits(destination, tensor.dtype(), tensor.shape());
  CopyElements(tensor, 0, Writable(destination), 0, tensor.size());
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

// Flushes denormals for as long as it lives, if asked to.
class Flushing {
 public:
  explicit Flushing(bool flush) : flush_(flush) {
    if (flush_) FlushDenormals(true);
  }
  Flushing(const Flushing&) = delete;
  Flushing& operator=(const Flushing&) = delete;
  ~Flushing() {
    if (flush_) FlushDenormals(false);
  }

 private:
  bool flush_;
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
  NodeContext(Executor& executor, const Program& program, int node, const Frame& outer)
      : executor_(executor), program_(program), node_(node), outer_(outer) {}

  Threads& threads() override { return executor_.threads(); }
  uint64_t NextSeed() override { return executor_.NextSeed(); }

  std::vector<Value> RunSubgraph(int index, std::vector<Value> inputs) override {
    executor_.CheckCancelled();
    const Node& node = program_.source().graph.nodes[node_];
    const std::span<const ValueId> captures = std::span(node.inputs).last(node.capture_count);
    const Program& body = program_.Subprogram(node_, index);
    const Graph& graph = body.source().graph;
    const OpenFrame open(executor_, graph, inputs.size() + captures.size());
    Frame& frame = *open;
    auto id = graph.inputs.begin();
    for (Value& input : inputs) frame.Hold(*id++, std::move(input));
    for (const ValueId capture : captures) frame.Lend(*id++, outer_[capture]);
    executor_.RunNodes(body, frame);
    return TakeOutputs(body, frame);
  }

 private:
  Executor& executor_;
  const Program& program_;
  int node_;
  const Frame& outer_;
};

Executor::Executor(std::unique_ptr<Threads> threads, std::optional<uint64_t> seed)
    : threads_(std::move(threads)), random_state_(seed) {}

uint64_t Executor::NextSeed() {
  if (!random_state_) random_state_ = std::random_device()();
  std::mt19937_64 stream(*random_state_);
  random_state_ = stream();
  return stream();
}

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

void Executor::CheckCancelled() const {
  if (stop_ == nullptr) return;
  if (stop_->cancelled && stop_->cancelled()) Fail(ErrorKind::kCancelled, "the run was cancelled");
  if (stop_->deadline && Clock::now() >= *stop_->deadline) Fail(ErrorKind::kCancelled, "the run passed its deadline");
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

void Executor::RunSegment(const std::shared_ptr<const Plan>& shared_plan, const PlanningContext& context,
                          Frame& frame) {
  const Plan& plan = *shared_plan;
  BindBuffers(plan, context, frame);
  if (queue_ == nullptr) queue_ = context.backends.front()->OpenQueue();
  if (queue_ != nullptr) {
    RunStepsQueued(shared_plan, context);
  } else if (context.guard_bytes > 0 || PoisonedRegion::Enabled()) {
    RunStepsChecked(plan, context);
  } else {
    for (const Step& step : plan.steps) {
      CheckCancelled();
      RunStep(step, 0);
    }
  }
  for (const Result& result : plan.results) StoreResult(plan, result, frame);
  owners_.clear();
  for (const ValueId value : plan.released) frame.Release(value);
}

void Executor::Reserve(Memory& memory, int64_t bytes, const Backend& backend) {
  if (bytes <= memory.bytes) return;
  // Shapes that creep upward, as a decoder's do, would otherwise get new pages in every run.
  const int64_t roomy = std::max(bytes, memory.bytes + memory.bytes / 4);
  recordings_.clear();
  arena_bytes_ -= memory.bytes;
  memory = {};
  try {
    memory = {backend.Allocate(roomy), roomy};
  } catch (const Error&) {
    results_.Release();
    memory = {backend.Allocate(bytes), bytes};
  }
  arena_bytes_ += memory.bytes;
}

void Executor::BindBuffers(const Plan& plan, const PlanningContext& context, const Frame& frame) {
  arenas_.resize(context.backends.size());
  for (size_t home = 0; home < arenas_.size(); ++home) {
    Reserve(arenas_[home], plan.arena_bytes[home], *context.backends[home]);
  }
  worker_scratch_pitch_ = plan.worker_scratch_bytes + 2 * context.guard_bytes;
  Reserve(worker_scratch_, CheckedMultiply(worker_scratch_pitch_, threads_->count()), *context.backends.back());
  addresses_.assign(plan.buffers.size(), nullptr);
  for (const Result& result : plan.results) {
    const Destination* destination = frame.destination(result.value);
    if (destination == nullptr) continue;
    CheckFits(*destination, result.type.dtype, result.type.shape);
    if (IsPlain(result.type.dtype)) addresses_[result.buffer] = static_cast<std::byte*>(Writable(*destination).data());
  }
  for (size_t index = 0; index < plan.buffers.size(); ++index) {
    const Buffer& buffer = plan.buffers[index];
    const void* address = addresses_[index];
    switch (buffer.kind) {
      case Buffer::Kind::kArena:
        if (buffer.offset >= 0) address = arenas_[buffer.home].data() + buffer.offset;
        break;
      case Buffer::Kind::kConstant:
        address = buffer.data;
        break;
      case Buffer::Kind::kInput:
        address = frame[buffer.input].tensor().data();
        break;
      case Buffer::Kind::kFresh:
        if (address != nullptr) break;
        owners_.resize(plan.buffers.size());
        owners_[index] = buffer.type.dtype == DType::kUndefined
                             ? results_.Allocate(buffer.bytes)
                             : UninitializedTensor(buffer.type.dtype, buffer.type.shape).owner();
        address = owners_[index].get();
        break;
    }
    addresses_[index] = static_cast<std::byte*>(const_cast<void*>(address));
  }
}

void Executor::StoreResult(const Plan& plan, const Result& result, Frame& frame) {
  const std::byte* address = addresses_[result.buffer];
  const Buffer& buffer = plan.buffers[result.buffer];
  if (const Destination* destination = frame.destination(result.value); destination && IsPlain(result.type.dtype)) {
    void* data = Writable(*destination).data();
    if (data != address && buffer.bytes > 0) std::memcpy(data, address, buffer.bytes);
    return frame.Lend(result.value, *destination->value);
  }
  std::shared_ptr<void> owner = buffer.owner;
  if (buffer.kind == Buffer::Kind::kInput) owner = frame[buffer.input].tensor().owner();
  if (buffer.kind == Buffer::Kind::kFresh && !owners_.empty()) owner = owners_[result.buffer];
  frame.Hold(result.value,
             Tensor::Borrow(result.type.dtype, result.type.shape, address, Device::kCpu, std::move(owner)));
}

void Executor::RunStep(const Step& step, int64_t guard_bytes) {
  operands_.clear();
  for (const auto* places : {&step.inputs, &step.outputs}) {
    for (const Place& place : *places) {
      operands_.push_back(place.buffer < 0 ? nullptr : addresses_[place.buffer] + place.byte_offset);
    }
  }
  const KernelContext context{operands_.data(),
                              operands_.data() + step.inputs.size(),
                              step.scratch < 0 ? nullptr : addresses_[step.scratch],
                              worker_scratch_.data() + guard_bytes,
                              worker_scratch_pitch_,
                              *this,
                              queue_.get()};
  const Clock::time_point start = profile_ != nullptr ? Clock::now() : Clock::time_point();
  try {
    const Flushing flushing(step.kernel->info().flops > 0);
    step.kernel->Run(context);
    if (waits_for_steps_) queue_->Finish();
  } catch (const Error& error) {
    if (step.nodes.empty()) throw;
    RethrowIn(*step.nodes.back(), error);
  }
  if (profile_ == nullptr) return;
  const KernelInfo& info = step.kernel->info();
  Record({info.name, {}, {}, step.output_shape, 0, 0, info.flops, step.bytes}, step.nodes, start);
}

void Executor::RunStepsChecked(const Plan& plan, const PlanningContext& context) {
  size_t host = 0;
  while (context.backends[host]->device() != Device::kCpu) ++host;
  const PoisonedRegion arena(arenas_[host].data(), arenas_[host].bytes);
  const PoisonedRegion scratch(worker_scratch_.data(), worker_scratch_.bytes);
  StepMemory memory(context.guard_bytes);
  std::vector<bool> written(plan.buffers.size(), false);
  for (const Step& step : plan.steps) {
    CheckCancelled();
    const auto open = [&](int index, bool may_hold_input) {
      if (index < 0) return;
      const Buffer& buffer = plan.buffers[index];
      if (buffer.kind != Buffer::Kind::kArena || buffer.home != static_cast<int>(host)) return;
      memory.Open(addresses_[index], buffer.bytes, !written[index] && !may_hold_input);
      written[index] = true;
    };
    for (const Place& place : step.inputs) open(place.buffer, true);
    for (const Place& place : step.outputs) open(place.buffer, !step.overwritable.empty());
    open(step.scratch, false);
    for (int worker = 0; worker < threads_->count() && worker_scratch_pitch_ > 0; ++worker) {
      memory.Open(worker_scratch_.data() + worker * worker_scratch_pitch_ + context.guard_bytes,
                  step.kernel->info().worker_scratch_bytes, true);
    }
    RunStep(step, context.guard_bytes);
    if (!memory.Close()) Invalid("the kernel {} wrote outside its buffers", Quoted(step.kernel->info().name));
  }
}

void Executor::RunStepsQueued(const std::shared_ptr<const Plan>& plan, const PlanningContext& context) {
  const auto run_one_by_one = [&] {
    waits_for_steps_ = true;
    RunStepsChecked(*plan, context);
  };
  if (profile_ != nullptr || context.guard_bytes > 0) return run_one_by_one();
  try {
    waits_for_steps_ = false;
    RunStepsReplayed(plan);
    queue_->Finish();
  } catch (const Error& error) {
    // A device reports bad data late. The segment's inputs are intact, so running it again finds the node.
    if (error.kind() == ErrorKind::kInvalid) run_one_by_one();
    throw;
  }
}

void Executor::RunStepsReplayed(const std::shared_ptr<const Plan>& plan) {
  // A recording pays only for a shape that comes again.
  const bool repeated = recordings_.contains(plan);
  if (!repeated) std::erase_if(recordings_, [](const auto& entry) { return entry.first.expired(); });
  auto& recordings = recordings_[plan];
  const std::vector<Step>& steps = plan->steps;
  for (size_t begin = 0, end = 0; begin < steps.size(); begin = end) {
    CheckCancelled();
    ++end;
    while (end < steps.size() && steps[begin].on_device && steps[end].on_device) ++end;
    const auto run = [&] {
      for (size_t index = begin; index < end; ++index) RunStep(steps[index], 0);
    };
    if (repeated && steps[begin].on_device) {
      std::function<void()>& recording = recordings[begin];
      if (!recording) recording = queue_->Record(run);
      recording();
    } else {
      run();
    }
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
