#include "runtime/executor.h"

#include <random>
#include <utility>

#include "core/allocator.h"
#include "core/elements.h"
#include "runtime/memory_checks.h"

namespace ortlite {
namespace {

Value Read(const Graph& graph, const std::vector<Value>& values, ValueId id) {
  if (id == kNoValue) return {};
  return HasElements(graph.values[id].tensor) ? Value(graph.values[id].tensor) : values[id];
}

}  // namespace

class Executor::NodeContext final : public DynamicContext {
 public:
  NodeContext(Executor& executor, const Program& program, int node, std::vector<Value> captures)
      : executor_(executor), program_(program), node_(node), captures_(std::move(captures)) {}

  Threads& threads() override { return executor_.threads(); }
  uint64_t NextSeed() override { return executor_.NextSeed(); }

  std::vector<Value> RunSubgraph(int index, std::vector<Value> inputs) override {
    inputs.insert(inputs.end(), captures_.begin(), captures_.end());
    return executor_.RunGraph(program_.Subprogram(node_, index), std::move(inputs));
  }

 private:
  Executor& executor_;
  const Program& program_;
  int node_;
  std::vector<Value> captures_;
};

Executor::Executor(int threads, std::optional<uint64_t> seed)
    : threads_(Threads::Create(threads)), random_state_(seed) {}

uint64_t Executor::NextSeed() {
  if (!random_state_) random_state_ = std::random_device()();
  std::mt19937_64 stream(*random_state_);
  random_state_ = stream();
  return stream();
}

int64_t Executor::arena_bytes() const {
  int64_t bytes = worker_scratch_.bytes;
  for (const Memory& arena : arenas_) bytes += arena.bytes;
  return bytes;
}

void Executor::Memory::Reserve(int64_t wanted, const Backend& backend) {
  if (wanted <= bytes) return;
  *this = {};
  owner = backend.Allocate(wanted);
  bytes = wanted;
}

std::vector<Value> Executor::Run(const Program& program, std::vector<Value> inputs, std::vector<StepProfile>* profile) {
  profile_ = profile;
  run_start_ = Clock::now();
  std::vector<Value> outputs;
  threads_->Enter([&] { outputs = RunGraph(program, std::move(inputs)); });
  return outputs;
}

std::vector<Value> Executor::RunGraph(const Program& program, std::vector<Value> inputs) {
  const Graph& graph = program.source().graph;
  if (inputs.size() != graph.inputs.size()) {
    Invalid("a graph with {} inputs was given {}", graph.inputs.size(), inputs.size());
  }
  std::vector<Value> values(graph.values.size());
  for (size_t index = 0; index < inputs.size(); ++index) values[graph.inputs[index]] = std::move(inputs[index]);
  for (int next = 0; next < std::ssize(graph.nodes);) {
    if (dynamic_cast<const DynamicOp*>(graph.nodes[next].op.get()) != nullptr) {
      RunDynamicNode(program, next++, values);
    } else {
      const std::shared_ptr<const Plan> plan = program.PlanAt(next, values);
      RunSegment(plan, program.context(), values);
      next = plan->end;
    }
  }
  std::vector<Value> outputs;
  outputs.reserve(graph.outputs.size());
  for (const ValueId output : graph.outputs) outputs.push_back(Read(graph, values, output));
  return outputs;
}

void Executor::RunDynamicNode(const Program& program, int index, std::vector<Value>& values) {
  const AnalyzedGraph& source = program.source();
  const Node& node = source.graph.nodes[index];
  std::vector<Value> inputs;
  std::vector<Value> captures;
  for (const ValueId input : node.inputs) {
    const bool declared = std::ssize(inputs) < std::ssize(node.inputs) - node.capture_count;
    (declared ? inputs : captures).push_back(Read(source.graph, values, input));
  }
  NodeContext context(*this, program, index, std::move(captures));
  const Clock::time_point start = Clock::now();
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
    RethrowIn(node, error);
  }
  // The steps of a subgraph are listed by themselves.
  if (profile_ != nullptr && node.subgraphs.empty()) Record({"dynamic", {node.name}, {node.op_type}}, start);
  for (size_t position = 0; position < node.outputs.size(); ++position) {
    if (source.last_use[node.outputs[position]] > index) values[node.outputs[position]] = std::move(outputs[position]);
  }
  for (const ValueId input : node.inputs) {
    if (input != kNoValue && source.last_use[input] == index) values[input] = {};
  }
}

void Executor::RunSegment(const std::shared_ptr<const Plan>& shared_plan, const PlanningContext& context,
                          std::vector<Value>& values) {
  const Plan& plan = *shared_plan;
  BindBuffers(plan, context, values);
  if (queue_ == nullptr) queue_ = context.backends.front()->OpenQueue();
  if (queue_ != nullptr) {
    RunStepsQueued(shared_plan, context);
  } else if (context.guard_bytes > 0 || PoisonedRegion::Enabled()) {
    RunStepsChecked(plan, context);
  } else {
    for (const Step& step : plan.steps) RunStep(step, 0);
  }
  for (const Result& result : plan.results) {
    values[result.value] = Tensor::Borrow(result.type.dtype, result.type.shape, addresses_[result.buffer], Device::kCpu,
                                          owners_[result.buffer]);
  }
  owners_.clear();
  for (const ValueId value : plan.released) values[value] = {};
}

void Executor::BindBuffers(const Plan& plan, const PlanningContext& context, const std::vector<Value>& values) {
  arenas_.resize(context.backends.size());
  for (size_t home = 0; home < arenas_.size(); ++home) {
    if (plan.arena_bytes[home] > arenas_[home].bytes) recordings_.clear();
    arenas_[home].Reserve(plan.arena_bytes[home], *context.backends[home]);
  }
  worker_scratch_pitch_ = plan.worker_scratch_bytes + 2 * context.guard_bytes;
  worker_scratch_.Reserve(CheckedMultiply(worker_scratch_pitch_, threads_->count()), *context.backends.back());
  addresses_.assign(plan.buffers.size(), nullptr);
  owners_.assign(plan.buffers.size(), nullptr);
  for (size_t index = 0; index < plan.buffers.size(); ++index) {
    const Buffer& buffer = plan.buffers[index];
    const void* address = nullptr;
    switch (buffer.kind) {
      case Buffer::Kind::kArena:
        if (buffer.offset >= 0) address = arenas_[buffer.home].data() + buffer.offset;
        break;
      case Buffer::Kind::kConstant:
        address = buffer.data;
        owners_[index] = buffer.owner;
        break;
      case Buffer::Kind::kInput:
        address = values[buffer.input].tensor().data();
        owners_[index] = values[buffer.input].tensor().owner();
        break;
      case Buffer::Kind::kFresh:
        owners_[index] = UninitializedTensor(buffer.type.dtype, buffer.type.shape).owner();
        address = owners_[index].get();
        break;
    }
    addresses_[index] = static_cast<std::byte*>(const_cast<void*>(address));
  }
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
    step.kernel->Run(context);
    if (waits_for_steps_) queue_->Finish();
  } catch (const Error& error) {
    if (step.nodes.empty()) throw;
    RethrowIn({step.nodes.back(), step.op_types.back()}, error);
  }
  if (profile_ == nullptr) return;
  const KernelInfo& info = step.kernel->info();
  Record({info.name, step.nodes, step.op_types, step.output_shape, 0, 0, info.flops, step.bytes}, start);
}

void Executor::RunStepsChecked(const Plan& plan, const PlanningContext& context) {
  size_t host = 0;
  while (context.backends[host]->device() != Device::kCpu) ++host;
  const PoisonedRegion arena(arenas_[host].data(), arenas_[host].bytes);
  const PoisonedRegion scratch(worker_scratch_.data(), worker_scratch_.bytes);
  StepMemory memory(context.guard_bytes);
  std::vector<bool> written(plan.buffers.size(), false);
  for (const Step& step : plan.steps) {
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

void Executor::Record(StepProfile step, Clock::time_point start) {
  step.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  step.start_seconds = std::chrono::duration<double>(start - run_start_).count();
  profile_->push_back(std::move(step));
}

}  // namespace ortlite
