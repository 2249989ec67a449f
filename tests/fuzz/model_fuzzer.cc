// Loads and runs a model. An input is an ordinary .onnx file: what is fed are the defaults of its inputs, and the bits
// of its model_version choose the options.
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/system/allocator.h"
#include "core/tensor/elements.h"
#include "core/tensor/value_parts.h"
#include "ops/registry.h"
#include "ortlite/ortlite.h"
#include "tests/fuzz/clock.h"
#include "tests/fuzz/model_mutator.h"

#ifdef ORTLITE_HAS_EXTRAS
#include "ops/extras/extras.h"
#endif

namespace ortlite::fuzz {
namespace {

constexpr int64_t kMemoryLimit = 3 << 20;
constexpr double kSecondsPerRun = 0.05;

bool mutating = false;  // Until then, libFuzzer is reading the corpus.

void Require(bool good, const char* finding) {
  if (good) return;
  std::fprintf(stderr, "finding: %s\n", finding);
  std::abort();
}

class Choices {
 public:
  explicit Choices(int64_t bits) : bits_(bits) {}

  size_t Below(size_t count) { return std::exchange(bits_, bits_ / count) % count; }

 private:
  uint64_t bits_;
};

ModelOptions OptionsFrom(Choices& choices) {
  ModelOptions options{.memory_limit = kMemoryLimit, .load_threads = 1, .on_warning = [](std::string_view) {}};
  options.limits.nodes = 2000;
  options.optimize = choices.Below(4) != 1;
  if (const std::vector<Isa> isas = AvailableIsas(); !isas.empty()) options.isa = isas[choices.Below(3) % isas.size()];
  options.memory = static_cast<MemoryMode>(choices.Below(2));
  options.conv = choices.Below(4) == 1 ? ConvAlgorithm::kDirect : ConvAlgorithm::kAuto;
  return options;
}

RunOptions WithDeadline(std::vector<std::string> outputs = {}) {
  return {std::move(outputs), [end = ProcessorSeconds() + kSecondsPerRun] { return ProcessorSeconds() > end; }};
}

// A file cannot hold a default for a map. These keys are among those that the seeds know, and beyond them.
Value AnyValueFor(const ValueInfo& input, Choices& choices) {
  const DType dtype = input.dtype == DType::kUndefined ? DType::kFloat32 : input.dtype;
  if (!HoldsMaps(input.kind)) return Tensor(dtype, {2});
  const int64_t other = std::array<int64_t, 4>{0, 3, -1, INT64_MAX}[choices.Below(4)];
  const Tensor keys = input.key_dtype == DType::kString ? Tensor::From<std::string>({2}, {"c", ""})
                                                        : Tensor::From<int64_t>({2}, {4, other});
  Tensor values(dtype, {2});
  if (dtype == DType::kString) std::ranges::fill(values.values<std::string>(), "-2.5e3");
  return input.kind == ValueKind::kMap ? Value::Map(keys, values) : Value::MapSequence(keys, values.Reshaped({1, 2}));
}

std::vector<NamedValue> ChooseInputs(const Model& model, Session& session, Choices& choices) {
  std::vector<NamedValue> inputs;
  std::vector<std::string> fed;
  const size_t share = choices.Below(4);  // The first, all, some or none.
  for (const ValueInfo& input : model.inputs()) {
    if (!input.has_default) {
      inputs.emplace_back(input.name, AnyValueFor(input, choices));
    } else if (share == 0 ? fed.empty() : share == 1 || (share == 2 && choices.Below(2) == 0)) {
      fed.push_back(input.name);
    }
  }
  if (fed.empty()) return inputs;
  const std::vector<Value> defaults = session.Run(inputs, WithDeadline(fed));
  for (size_t index = 0; index < fed.size(); ++index) inputs.emplace_back(fed[index], defaults[index]);
  return inputs;
}

struct Outcome {
  std::vector<Value> outputs;
  std::optional<ErrorKind> error;

  bool depends_on_resources() const { return error == ErrorKind::kCancelled || error == ErrorKind::kOutOfMemory; }
};

Outcome Attempt(Session& session, const std::vector<NamedValue>& inputs) {
  try {
    return {session.Run(inputs, WithDeadline())};
  } catch (const Error& error) {
    Require(std::strlen(error.what()) > 0, "an error has no message");
    return {{}, error.kind()};
  }
}

bool Same(const Value& a, const Value& b) {
  return a.kind() == b.kind() && std::ranges::equal(TensorsOf(a), TensorsOf(b), Identical);
}

bool MayBeRandom(std::string_view file) {
  return std::ranges::any_of(std::array{"Random", "Bernoulli", "Multinomial", "Dropout"},
                             [&](const char* name) { return file.find(name) != std::string_view::npos; });
}

// Returns whether the model gave its outputs. Whatever happens, the same session must do the same again.
bool LoadAndRun(std::string_view file, Choices choices) {
  static const std::vector<std::byte> data(64 << 10, std::byte{1});
  const Model model = Model::FromBytes(std::as_bytes(std::span(file)), OptionsFrom(choices), {{{"data", data}}});
  Session session(model, {.threads = choices.Below(32) == 1 ? 2 : 1, .seed = 1});
  const std::vector<NamedValue> inputs = ChooseInputs(model, session, choices);
  const Outcome first = Attempt(session, inputs);
  const Outcome second = Attempt(session, inputs);
  if (!first.depends_on_resources() && !second.depends_on_resources() && !MayBeRandom(file)) {
    Require(first.error == second.error, "a second run ends differently");
    Require(std::ranges::equal(first.outputs, second.outputs, Same), "a second run gives other outputs");
  }
  return !first.error;
}

using OperatorName = std::pair<std::string, std::string>;  // Domain and type.

std::set<OperatorName>& Reached() {
  static std::set<OperatorName> reached;
  return reached;
}

// An operator counts once a mutated node of it has led to an output of a run that succeeded.
void CountOperators(const proto::GraphProto& graph) {
  std::set<std::string_view> needed;
  for (const proto::ValueInfoProto& output : graph.output()) needed.insert(output.name());
  for (auto node = graph.node().rbegin(); node != graph.node().rend(); ++node) {
    const auto is_needed = [&](const std::string& name) { return !name.empty() && needed.contains(name); };
    if (std::ranges::none_of(node->output(), is_needed)) continue;
    needed.insert(node->input().begin(), node->input().end());
    if (node->doc_string() == kMutated) Reached().emplace(node->domain(), node->op_type());
  }
}

void ReportOperators() {
  for (const OpSchema& schema : Registry::Global().schemas()) {
    const OperatorName name(schema.domain, schema.name);
    std::fprintf(stderr, "operator %s: %s%s%s\n", Reached().contains(name) ? "reached" : "missed", name.first.c_str(),
                 name.first.empty() ? "" : ".", name.second.c_str());
  }
}

void Test(std::string_view file) {
  RestartHangTimer();
  proto::ModelProto message;
  const bool parses = message.ParseFromArray(file.data(), static_cast<int>(file.size()));
  const int64_t bytes_before = HostBytesInUse();
  bool ran = false;
  try {
    ran = LoadAndRun(file, Choices(message.model_version()));
  } catch (const Error& error) {
    Require(std::strlen(error.what()) > 0, "an error has no message");
  }
  Require(HostBytesInUse() == bytes_before, "memory stays on the books");
  if (parses && ran) mutating ? CountOperators(message.graph()) : AddDonor(message);
}

}  // namespace
}  // namespace ortlite::fuzz

extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
#ifdef ORTLITE_HAS_EXTRAS
  ortlite::RegisterExtras();
#endif
  // What the report reads must be made first, to be destroyed after it.
  ortlite::Registry::Global();
  ortlite::fuzz::Reached();
  return std::atexit(ortlite::fuzz::ReportOperators);
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ortlite::fuzz::Test({reinterpret_cast<const char*>(data), size});
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  ortlite::fuzz::ExitWhenTimeIsUp();
  ortlite::fuzz::mutating = true;
  ortlite::fuzz::Dice dice(seed);
  ortlite::proto::ModelProto model;
  if (dice.OneIn(12) || !model.ParseFromArray(data, static_cast<int>(size))) return LLVMFuzzerMutate(data, size, most);
  // libFuzzer favours its newest inputs and drops seeds that add no coverage, which starves the simple operators.
  if (dice.OneIn(4)) ortlite::fuzz::ReplaceByDonor(model, dice);
  do {
    ortlite::fuzz::Mutate(model, dice);
  } while (dice.OneIn(3));
  const size_t mutated = model.ByteSizeLong();
  return mutated <= most && model.SerializeToArray(data, static_cast<int>(mutated)) ? mutated : size;
}
}
