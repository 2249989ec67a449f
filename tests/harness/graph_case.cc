#include "tests/harness/graph_case.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/system/helper_pool.h"
#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "core/tensor/value_parts.h"
#include "ops/registry.h"
#include "runtime/executor.h"
#include "runtime/model_state.h"
#include "tests/harness/kernel_names.h"

namespace ortlite::testing {
namespace {

Executor ExecutorFor(const Way& way) {
#ifndef __wasm__
  if (way.own_threads) return {CreateThreads(way.threads, MakePlainPool), 0};
#endif
  return {way.threads, 0};
}

std::string FloatMismatch(const Tensor& got, const Tensor& want, double tolerance, double scale) {
  if (want.dtype() == DType::kFloat16) tolerance = std::max(tolerance, 2e-3);
  if (want.dtype() == DType::kBfloat16) tolerance = std::max(tolerance, 1.6e-2);
  const std::vector<double> a = Widen<double>(got);
  const std::vector<double> b = Widen<double>(want);
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    if (std::isfinite(b[i]) && std::abs(a[i] - b[i]) <= tolerance * std::max(scale, std::abs(b[i]))) continue;
    return fmt::format("element {} of {} is {}, but should be {}", i, ToString(TypeOf(want)), a[i], b[i]);
  }
  return "";
}

std::string TensorMismatch(const Tensor& got, const Tensor& want, double tolerance, double scale) {
  if (TypeOf(got) != TypeOf(want))
    return fmt::format("got {}, expected {}", ToString(TypeOf(got)), ToString(TypeOf(want)));
  if (kFloatTypes.Has(want.dtype())) return FloatMismatch(got, want, tolerance, scale);
  if (kTinyFloatTypes.Has(want.dtype())) return FloatMismatch(got, want, 0, 0);
  if (Identical(got, want)) return "";
  if (want.dtype() == DType::kString || kComplexTypes.Has(want.dtype())) return "the elements differ";
  return fmt::format("got {}, expected {}", ToString(Widen<int64_t>(got)), ToString(Widen<int64_t>(want)));
}

double LargestFinite(const Value& value) {
  double largest = 0;
  if (value.kind() != ValueKind::kTensor || !kFloatTypes.Has(value.dtype())) return 1;
  for (const double element : Widen<double>(value.tensor())) {
    if (std::isfinite(element)) largest = std::max(largest, std::abs(element));
  }
  return largest;
}

void ExpectInAllWays(const GraphCase& graph, const std::vector<Value>& want, double tolerance, bool by_largest) {
  for (const Way& way : AllWays()) {
    const std::vector<Value> got = graph.Run(way);
    ASSERT_EQ(got.size(), want.size());
    for (size_t index = 0; index < want.size(); ++index) {
      ASSERT_EQ(Mismatch(got[index], want[index], tolerance, by_largest ? LargestFinite(want[index]) : 1), "")
          << "output " << index << ", " << way.Describe();
    }
  }
}

}  // namespace

std::string Mismatch(const Value& got, const Value& want, double tolerance, double scale) {
  if (got.kind() != want.kind() || got.dtype() != want.dtype()) {
    return fmt::format("got kind {} of {}, expected kind {} of {}", static_cast<int>(got.kind()), Name(got.dtype()),
                       static_cast<int>(want.kind()), Name(want.dtype()));
  }
  if (want.kind() == ValueKind::kNone) return "";
  if (want.kind() == ValueKind::kTensor) return TensorMismatch(got.tensor(), want.tensor(), tolerance, scale);
  if (TensorsOf(got).size() != TensorsOf(want).size()) return "the sequences differ in length";
  for (size_t index = 0; index < TensorsOf(want).size(); ++index) {
    const std::string mismatch = TensorMismatch(TensorsOf(got)[index], TensorsOf(want)[index], tolerance, scale);
    if (!mismatch.empty()) return fmt::format("in tensor {}: {}", index, mismatch);
  }
  return "";
}

std::string Way::Describe() const {
  return fmt::format("{}{}, {} threads, inputs {}, parameters {}",
                     options.optimize ? (options.isa ? Name(*options.isa) : "optimized") : "reference",
                     options.conv == ConvAlgorithm::kDirect ? " direct" : "", threads, feed_inputs ? "fed" : "constant",
                     feed_parameters ? "fed" : "constant");
}

std::vector<Way> AllWays() {
  std::vector<Way> ways = {{.options = {.optimize = false}, .feed_parameters = true}, {.feed_inputs = false}};
  for (const Isa isa : AvailableIsas()) {
    ways.push_back({.options = {.isa = isa}});
    ways.push_back({.options = {.isa = isa}, .feed_parameters = true});
  }
  ways.push_back({.options = {.conv = ConvAlgorithm::kDirect}, .threads = 2});
  ways.push_back({.threads = 2, .guarded = false});
  return ways;
}

GraphCase::GraphCase(int opset) : opset_(opset > 0 ? opset : kNewestOpset) {}

ValueId GraphCase::Input(Value value) {
  feeds_.push_back({graph_.AddValue(fmt::format("input{}", feeds_.size())), std::move(value), false});
  return feeds_.back().id;
}

ValueId GraphCase::Parameter(Tensor tensor) {
  const ValueId id = Input(std::move(tensor));
  feeds_.back().parameter = true;
  return id;
}

ValueId GraphCase::Constant(Tensor tensor) { return graph_.AddValue("", std::move(tensor)); }
ValueId GraphCase::Scalar(float value) { return Constant(ScalarTensor(DType::kFloat32, value)); }
ValueId GraphCase::IntList(const std::vector<int64_t>& values) { return Constant(IntsTensor(values)); }

ValueId GraphCase::Add(std::string_view op_type, std::vector<ValueId> inputs, Attributes attributes) {
  return AddMany(op_type, 1, std::move(inputs), std::move(attributes))[0];
}

std::vector<ValueId> GraphCase::AddMany(std::string_view op_type, int outputs, std::vector<ValueId> inputs,
                                        Attributes attributes) {
  NodeDef definition{"", std::string(op_type), opset_, std::move(attributes)};
  if (const size_t colon = op_type.find(':'); colon != std::string_view::npos) {
    definition.domain = op_type.substr(0, colon);
    definition.op_type = op_type.substr(colon + 1);
  }
  std::vector<ValueId> results(outputs);
  for (ValueId& result : results) result = graph_.AddValue("");
  Node node =
      MakeNode(graph_, fmt::format("node{}", graph_.nodes.size()), std::move(definition), std::move(inputs), results);
  graph_.nodes.push_back(std::move(node));
  return results;
}

std::vector<ValueId> GraphCase::AddWithSubgraphs(std::string_view op_type, int outputs, std::vector<ValueId> inputs,
                                                 const std::vector<std::pair<std::string, GraphCase>>& subgraphs,
                                                 const std::vector<ValueId>& captures, Attributes attributes) {
  std::vector<std::shared_ptr<const Graph>> bodies;
  for (const auto& [name, subgraph] : subgraphs) {
    Graph body = subgraph.WithOpenInputs();
    const std::vector<ValueInfo> declared_inputs(body.inputs.size() - captures.size());
    attributes.emplace_back(name,
                            SubgraphInfo{static_cast<int>(bodies.size()), declared_inputs, subgraph.declared_outputs_});
    bodies.push_back(std::make_shared<Graph>(std::move(body)));
  }
  std::vector<ValueId> results = AddMany(op_type, outputs, std::move(inputs), std::move(attributes));
  Node& node = graph_.nodes.back();
  node.subgraphs = std::move(bodies);
  node.capture_count = static_cast<int>(captures.size());
  node.inputs.insert(node.inputs.end(), captures.begin(), captures.end());
  return results;
}

GraphCase& GraphCase::Output(ValueId value, ValueInfo declared) {
  graph_.outputs.push_back(value);
  declared_outputs_.push_back(std::move(declared));
  return *this;
}

Graph GraphCase::WithOpenInputs() const {
  Graph graph = graph_;
  for (const Feed& feed : feeds_) graph.inputs.push_back(feed.id);
  return graph;
}

std::vector<Value> GraphCase::Run(const Way& way, std::vector<StepProfile>* profile) const {
  Graph graph = graph_;
  std::vector<Value> inputs;
  for (const Feed& feed : feeds_) {
    if (feed.value.kind() == ValueKind::kTensor && !(feed.parameter ? way.feed_parameters : way.feed_inputs)) {
      graph.values[feed.id].tensor = feed.value.tensor();
    } else {
      graph.inputs.push_back(feed.id);
      inputs.push_back(feed.value);
    }
  }
  PlanningContext context;
  Configure(context, way.options);
  context.on_warning = nullptr;
  context.guard_bytes = way.guarded ? 256 : 0;
  if (way.first_backend != nullptr) context.backends.insert(context.backends.begin(), way.first_backend);
  const Program program(std::move(graph), context);
  std::vector<Value> outputs = ExecutorFor(way).Run(program, inputs, profile);
  if (profile != nullptr) {
    for (const StepProfile& step : *profile) EXPECT_TRUE(FollowsGrammar(step.kernel)) << step.kernel;
  }
  return outputs;
}

std::vector<std::string> GraphCase::Kernels() const {
  std::vector<StepProfile> steps;
  Run({.guarded = false}, &steps);
  std::vector<std::string> names;
  names.reserve(steps.size());
  for (const StepProfile& step : steps) names.push_back(step.kernel);
  return names;
}

void GraphCase::Expect(const std::vector<Value>& outputs, double tolerance) const {
  ExpectInAllWays(*this, outputs, tolerance, false);
}

void GraphCase::ExpectSameAsReference(double tolerance) const {
  ExpectInAllWays(*this, Run(AllWays()[0]), tolerance, true);
}

void GraphCase::ExpectSameOnAnyThreads() const {
  for (const Isa isa : AvailableIsas()) {
    const std::vector<Value> want = Run({.options = {.isa = isa}});
    for (const int threads : {2, 3, 8}) {
      const Way way{.options = {.isa = isa}, .threads = threads, .own_threads = true};
      const std::vector<Value> got = Run(way);
      for (size_t index = 0; index < want.size(); ++index) {
        ASSERT_TRUE(Identical(got[index].tensor(), want[index].tensor()))
            << "output " << index << ", " << way.Describe();
      }
    }
  }
}

void GraphCase::ExpectError(std::string_view text) const {
  for (const Way& way : AllWays()) {
    try {
      Run(way);
      FAIL() << "no error about '" << text << "'; " << way.Describe();
    } catch (const Error& error) {
      ASSERT_NE(std::string_view(error.what()).find(text), std::string_view::npos)
          << "'" << text << "' is not in: " << error.what() << "; " << way.Describe();
    }
  }
}

}  // namespace ortlite::testing
