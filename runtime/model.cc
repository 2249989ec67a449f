#include "ortlite/model.h"

#include <algorithm>
#include <cstdio>
#include <new>
#include <unordered_map>
#include <utility>

#include "backends/cpu/cpu_backend.h"
#include "backends/reference/reference_backend.h"
#include "runtime/devices.h"
#include "runtime/limits.h"
#include "runtime/model_state.h"
#include "runtime/shapes/output_types.h"
#include "runtime/weights/weights.h"

namespace ortlite {
namespace {

constexpr size_t kMostPrograms = 16;

std::vector<ValueId> FindValues(const ImportedModel& model, std::span<const std::string> names) {
  std::unordered_map<std::string_view, ValueId> by_name;
  for (ValueId value = 0; value < model.named_values; ++value) by_name.emplace(model.graph.values[value].name, value);
  std::vector<ValueId> values;
  for (const std::string& name : names) {
    const auto found = by_name.find(name);
    if (found == by_name.end()) Invalid("the model has no output or other tensor named {}", Quoted(name));
    values.push_back(found->second);
  }
  return values;
}

Graph GraphFor(const ImportedModel& model, const std::vector<bool>& fed, std::span<const std::string> outputs) {
  Graph graph = model.graph;
  graph.inputs.clear();
  for (size_t index = 0; index < fed.size(); ++index) {
    if (!fed[index]) continue;
    graph.inputs.push_back(model.graph.inputs[index]);
    graph.values[graph.inputs.back()].tensor = {};
  }
  if (!outputs.empty()) SetOutputs(graph, FindValues(model, outputs));
  return graph;
}

std::shared_ptr<Model::State> LoadState(std::shared_ptr<const InputFile> file, const ExternalData* external,
                                        const ModelOptions& options) {
  if (options.memory_limit < 0) Invalid("the memory limit is {}, but must be 0 or more", options.memory_limit);
  if (options.gpu_memory_limit < 0)
    Invalid("the GPU memory limit is {}, but must be 0 or more", options.gpu_memory_limit);
  if (options.load_threads < 0)
    Invalid("the number of threads for loading is {}, but must be 0 or more", options.load_threads);
  auto state = std::make_shared<Model::State>();
  Configure(state->context, options);
  state->memory->limit = options.memory_limit;
  const MemoryScope scope(state->memory, MemoryScope::Use::kWeights);
  const auto warn = [&](std::string_view message) { state->context.Warn(message); };
  const auto load_weights = [&](Graph& graph) { LoadWeights(graph, WeightOptionsFor(options), state->context); };
  state->imported = ImportModel(
      std::move(file), {warn, load_weights, options.operators, external, options.limits, &options.initializers});
  for (const CustomOperator& custom : options.operators) state->custom_op_types.insert(custom.name);
  if (options.on_note) {
    options.on_note(fmt::format("loaded {} nodes and {:.1f} MiB of weights", state->imported.graph.nodes.size(),
                                static_cast<double>(state->memory->weight_bytes) / (1 << 20)));
  }
  return state;
}

std::shared_ptr<Model::State> Guarded(FunctionRef<std::shared_ptr<Model::State>()> load) {
  try {
    return load();
  } catch (const std::bad_alloc&) {
    Fail(ErrorKind::kOutOfMemory, "not enough memory to load the model");
  } catch (const std::length_error&) {
    Fail(ErrorKind::kOutOfMemory, "not enough memory to load the model");
  }
}

}  // namespace

void Configure(PlanningContext& context, const ModelOptions& options) {
  CheckLimits(options.limits);
  context.limits = options.limits;
  context.optimize = options.optimize;
  context.fallback = options.fallback;
  context.on_note = options.on_note;
  context.on_warning = options.on_warning;
  if (!context.on_warning) {
    context.on_warning = [](std::string_view text) { std::fputs(fmt::format("warning: {}\n", text).c_str(), stderr); };
  }
  if (options.device == Device::kCuda) {
    if (!options.optimize) Invalid("without optimization the reference kernels run, which cannot use CUDA");
    context.backends.push_back(
        MakeCudaBackend(options.precision, context, options.device_id, options.gpu_memory_limit));
  } else if (options.precision == Precision::kTf32 || options.precision == Precision::kFloat16) {
    Invalid("the precisions tf32 and fp16 need the device CUDA; the CPU has fp32 and bf16");
  }
  // What a GPU leaves to the CPU is not rounded there.
  context.bfloat16 = WeightOptionsFor(options).bfloat16;
  const bool unrounded = options.precision == Precision::kBfloat16 && !context.bfloat16;
  std::shared_ptr<const Backend> cpu =
      MakeCpuBackend(options.isa, options.conv, options.memory, unrounded ? Precision::kAuto : options.precision);
  if (unrounded && options.device == Device::kCpu) {
    context.Warn(
        "the precision bf16 needs the optimized kernels for AVX-512 BF16 or NEON's bfloat16, so products stay float32");
  }
  if (options.optimize && cpu != nullptr) context.backends.push_back(std::move(cpu));
  context.backends.push_back(MakeReferenceBackend());
}

std::shared_ptr<const Program> Model::State::ProgramFor(const std::vector<bool>& fed,
                                                        std::span<const std::string> outputs) {
  const auto find = [&]() -> std::shared_ptr<const Program> {
    const auto found = std::ranges::find_if(requests_, [&](const Request& known) {
      return known.fed == fed && std::ranges::equal(known.outputs, outputs);
    });
    if (found == requests_.end()) return nullptr;
    std::rotate(requests_.begin(), found, found + 1);
    return requests_.front().program;
  };
  if (const std::lock_guard lock(mutex_); auto program = find()) return program;
  const MemoryScope scope(memory, MemoryScope::Use::kWeights);
  auto program = std::make_shared<const Program>(GraphFor(imported, fed, outputs), context);
  std::shared_ptr<const Program> dropped;  // Freed outside the lock.
  const std::lock_guard lock(mutex_);
  if (auto earlier = find()) return earlier;
  if (requests_.size() == kMostPrograms) {
    dropped = std::move(requests_.back().program);
    requests_.pop_back();
  }
  requests_.insert(requests_.begin(), {fed, {outputs.begin(), outputs.end()}, program});
  return program;
}

Model::Model(std::shared_ptr<State> state) : state_(std::move(state)) {}

Model Model::Load(const std::string& path, const ModelOptions& options) {
  return Model(Guarded([&] { return LoadState(std::make_shared<InputFile>(path), nullptr, options); }));
}

Model Model::FromBytes(std::span<const std::byte> bytes, const ModelOptions& options, const ExternalData& external) {
  return Model(Guarded([&] { return LoadState(std::make_shared<InputFile>("<bytes>", bytes), &external, options); }));
}

const std::vector<ValueInfo>& Model::inputs() const { return state_->imported.inputs; }
const std::vector<ValueInfo>& Model::outputs() const { return state_->imported.outputs; }

std::vector<ValueInfo> Model::InferOutputs() const {
  return InferOutputTypes(state_->imported, state_->custom_op_types);
}

const std::map<std::string, std::string>& Model::metadata() const { return state_->imported.metadata; }
const ModelProperties& Model::properties() const { return state_->imported.properties; }
int64_t Model::weight_bytes() const { return state_->memory->weight_bytes; }

}  // namespace ortlite
