// Segments and their plans, the arena, a second device, and the public Session.
#include <gtest/gtest.h>
#include <ortlite_onnx.pb.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "backends/cpu/cpu_backend.h"
#include "core/tensor/elements.h"
#include "ops/math/softmax.h"
#include "runtime/executor.h"
#include "runtime/model_state.h"
#include "tests/harness/graph_case.h"
#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

using Names = std::vector<std::string>;

Tensor Floats(std::initializer_list<float> values) { return Tensor::From<float>({std::ssize(values)}, values); }

// A graph that is run again and again, on other inputs than those that it was built with.
class Repeated {
 public:
  explicit Repeated(const GraphCase& graph) : program_(graph.WithOpenInputs(), Configured()) {}

  void Expect(const std::vector<Value>& inputs, const Value& want) {
    EXPECT_EQ(Mismatch(executor_.Run(program_, inputs)[0], want, 1e-6), "");
  }

  std::shared_ptr<const Plan> FirstPlan(const std::vector<Value>& inputs) const {
    const Graph& graph = program_.source().graph;
    std::vector<const Value*> values(graph.values.size());
    for (size_t index = 0; index < inputs.size(); ++index) values[graph.inputs[index]] = &inputs[index];
    return program_.PlanAt(0, {values, [](ValueId) {}}, OutputPlace::kHost);
  }

 private:
  PlanningContext& Configured() {
    Configure(context_, {});
    return context_;
  }

  PlanningContext context_;
  Program program_;
  Executor executor_{1, 0};
};

TEST(Segments, APlanIsKeptForItsShapesAndTypes) {
  GraphCase graph;
  Repeated repeated(graph.Output(graph.Add("Neg", {graph.Input()})));
  const auto plan = repeated.FirstPlan({Floats({1, 2})});
  EXPECT_NE(repeated.FirstPlan({Floats({1, 2, 3})}), plan);
  EXPECT_NE(repeated.FirstPlan({Counting({2}, DType::kInt32)}), plan);
  EXPECT_EQ(repeated.FirstPlan({Floats({5, 6})}), plan);
  // More shapes than plans are kept, twice over.
  for (int round = 0; round < 80; ++round) {
    const Tensor x = Counting({round % 40});
    repeated.Expect({x}, OpCase("Neg").Input(x).Run()[0]);
  }
}

TEST(Segments, APlanIsBoundToTheValuesThatDecideShapes) {
  GraphCase graph;
  const ValueId x = graph.Input();
  Repeated repeated(graph.Output(graph.Add("Pad", {x, graph.Input()}, {{"mode", "edge"}})));
  Tensor pads = IntsTensor({1, 0});
  repeated.Expect({Floats({1, 2}), pads}, Floats({1, 1, 2}));
  std::swap(pads.values<int64_t>()[0], pads.values<int64_t>()[1]);
  repeated.Expect({Floats({1, 2}), pads}, Floats({1, 2, 2}));
  EXPECT_EQ(repeated.FirstPlan({Floats({3, 4}), pads}), repeated.FirstPlan({Floats({5, 6}), pads.Clone()}));
}

TEST(Segments, AShapeComputedFromDataEndsOne) {
  GraphCase graph;
  const ValueId x = graph.Input();
  const ValueId end = graph.Add("Cast", {graph.Add("ReduceMin", {x})}, {{"to", DType::kInt64}});
  Repeated repeated(graph.Output(graph.Add("Slice", {graph.Add("Neg", {x}), graph.IntList({0}), end})));
  repeated.Expect({Floats({3, 2, 4})}, Floats({-3, -2}));
  repeated.Expect({Floats({3, 2, 1})}, Floats({-3}));
  repeated.Expect({Floats({3, 0, 1})}, Floats({}));
}

TEST(Segments, ValuesOutliveNonZero) {
  GraphCase graph;
  const ValueId x = graph.Add("Relu", {graph.Input()});
  const ValueId length = graph.Add("Cast", {graph.Add("Shape", {x})}, {{"to", DType::kFloat32}});
  const ValueId found = graph.Add("Squeeze", {graph.Add("NonZero", {x}), graph.IntList({0})});
  Repeated repeated(graph.Output(graph.Add("Mul", {graph.Add("Gather", {x, found}), length})));
  repeated.Expect({Floats({1, -1, 2})}, Floats({3, 6}));
  repeated.Expect({Floats({-1, 4, 2})}, Floats({12, 6}));
  repeated.Expect({Floats({1, -1, 2, 0})}, Floats({4, 8}));
  repeated.Expect({Floats({-1, -1, 0})}, Floats({}));
}

TEST(Segments, OnlyTheChosenBranchRunsOrFails) {
  GraphCase then_branch;
  then_branch.Output(then_branch.Add("Reshape", {then_branch.Input(), then_branch.IntList({2})}));
  GraphCase else_branch;
  else_branch.Output(else_branch.Add("Neg", {else_branch.Input()}));
  GraphCase graph;
  const ValueId condition = graph.Input();
  const ValueId x = graph.Add("Abs", {graph.Input()});
  const ValueId y = graph.AddWithSubgraphs("If", 1, {condition},
                                           {{"then_branch", then_branch}, {"else_branch", else_branch}}, {x})[0];
  Repeated repeated(graph.Output(graph.Add("Concat", {x, y}, {{"axis", 0}})));
  const Tensor yes = ScalarTensor(DType::kBool, 1);
  const Tensor no = ScalarTensor(DType::kBool, 0);
  repeated.Expect({no, Floats({-3})}, Floats({3, -3}));
  EXPECT_THROW(repeated.Expect({yes, Floats({-3})}, {}), Error);
  repeated.Expect({yes, Floats({-1, 2})}, Floats({1, 2, 1, 2}));
}

TEST(Segments, ALoopCarriesAGrowingValue) {
  GraphCase body;
  const ValueId round = body.Add("Cast", {body.Input()}, {{"to", DType::kFloat32}});
  body.Output(body.Input());
  const ValueId carried = body.Input();
  body.Output(body.Add("Concat", {carried, body.Add("Mul", {body.Input(), round})}, {{"axis", 0}}));
  GraphCase graph;
  const ValueId rounds = graph.Input();
  const ValueId x = graph.Add("Neg", {graph.Input()});
  Repeated repeated(graph.Output(graph.AddWithSubgraphs("Loop", 1, {rounds, kNoValue, x}, {{"body", body}}, {x})[0]));
  repeated.Expect({ScalarTensor(DType::kInt64, 4), Floats({-2})}, Floats({2, 0, 2, 4, 6}));
  repeated.Expect({ScalarTensor(DType::kInt64, 0), Floats({-2})}, Floats({2}));
  repeated.Expect({ScalarTensor(DType::kInt64, 2), Floats({1, 3})}, Floats({-1, -3, 0, 0, -1, -3}));
}

// In units of one input.
int64_t ArenaSize(const GraphCase& graph, const Tensor& input) {
  graph.ExpectSameAsReference();
  return Repeated(graph).FirstPlan({input})->arenas[0].bytes / input.byte_size();
}

TEST(Arena, AChainRunsInPlace) {
  const Tensor input = Random({32, 32});
  GraphCase graph;
  ValueId x = graph.Input(input);
  for (int layer = 0; layer < 4; ++layer) x = graph.Add("Softmax", {graph.Add("Exp", {x})});
  EXPECT_EQ(ArenaSize(graph.Output(x), input), 1);
  EXPECT_TRUE(Identical(input, Random({32, 32})));
}

TEST(Arena, WhatIsStillToBeReadIsNotOverwritten) {
  const Tensor input = Random({16, 16});
  for (const bool transposed : {false, true}) {
    GraphCase graph;
    const ValueId x = graph.Add("Softmax", {graph.Input(input)});
    const ValueId y = transposed ? graph.Add("Sub", {x, graph.Add("Transpose", {x})})
                                 : graph.Add("Sub", {x, graph.Add("Softmax", {x})});
    EXPECT_EQ(ArenaSize(graph.Output(graph.Add("ReduceMax", {y, graph.IntList({0})})), input), 2);
  }
}

// A device in host memory, with the CPU's kernels for all but Softmax. It notes the bytes of each transfer.
class OtherDevice final : public Backend {
 public:
  std::optional<Offer> Consider(const OpPointer& op, const Operands& operands) const override {
    if (dynamic_cast<const SoftmaxOp*>(op.get()) != nullptr) return std::nullopt;
    return kernels_->Consider(op, operands);
  }

  Device device() const override { return Device::kCuda; }
  void Upload(const void* host, int64_t bytes, void* device) const override {
    uploads.push_back(bytes);
    Backend::Upload(host, bytes, device);
  }
  void Download(const void* device, int64_t bytes, void* host) const override {
    downloads.push_back(bytes);
    Backend::Download(device, bytes, host);
  }

  mutable Ints uploads;
  mutable Ints downloads;

 private:
  std::shared_ptr<const Backend> kernels_ = MakeCpuBackend(std::nullopt, ConvAlgorithm::kAuto);
};

Names StepsOn(const std::shared_ptr<OtherDevice>& device, const GraphCase& graph) {
  std::vector<StepProfile> steps;
  const std::vector<Value> got = graph.Run({.guarded = false, .first_backend = device}, &steps);
  const std::vector<Value> want = graph.Run(AllWays()[0]);
  for (size_t index = 0; index < want.size(); ++index) EXPECT_EQ(Mismatch(got[index], want[index], 1e-5), "");
  Names names;
  for (const StepProfile& step : steps) names.push_back(step.kernel);
  return names;
}

TEST(Placement, ValuesStayOnTheDevice) {
  GraphCase graph;
  const ValueId x = graph.Input(Random({3, 5}));
  const ValueId y =
      graph.Add("MatMul", {graph.Add("Max", {x, graph.Constant(Random({5}))}), graph.Constant(Random({5, 5}))});
  graph.Output(graph.Add("ReduceSum", {graph.Add("Add", {x, y})}));
  const auto device = std::make_shared<OtherDevice>();
  EXPECT_EQ(StepsOn(device, graph),
            (Names{"upload", "elementwise float32", "matmul float32", "reduce float32", "download"}));
  EXPECT_EQ(device->uploads, (Ints{20, 60}));  // The constant while planning.
  EXPECT_EQ(device->downloads, Ints{4});
}

TEST(Placement, StackedPicturesAreReshapedWithoutACopy) {
  GraphCase graph;
  const ValueId x = graph.Add("Transpose", {graph.Input(Random({2, 5, 3, 8}))}, {{"perm", Ints{0, 3, 1, 2}}});
  std::vector<ValueId> parts;
  for (const char* name : {"Abs", "Neg"})
    parts.push_back(graph.Add("Unsqueeze", {graph.Add(name, {x}), graph.IntList({3})}));
  const ValueId joined = graph.Add("Reshape", {graph.Add("Concat", parts, {{"axis", 3}}), graph.IntList({2, 8, 5, 6})});
  graph.Output(graph.Add("ReduceSum", {joined}));
  EXPECT_EQ(graph.Kernels(), (Names{"elementwise float32", "elementwise float32", "reduce float32"}));
  graph.ExpectSameAsReference();
}

TEST(Placement, WhatTheDeviceDeclinesRunsOnTheHost) {
  GraphCase graph;
  const ValueId x = graph.Add("MatMul", {graph.Input(Random({3, 5})), graph.Constant(Random({5, 2}))});
  graph.Output(graph.Add("MatMul", {graph.Add("Softmax", {x}), graph.Constant(Random({2, 6}))})).Output(x);
  const auto device = std::make_shared<OtherDevice>();
  EXPECT_EQ(StepsOn(device, graph), (Names{"upload", "matmul float32", "download", "softmax float32 rows", "upload",
                                           "matmul float32", "download"}));
  EXPECT_EQ(device->uploads, (Ints{60, 24}));
  EXPECT_EQ(device->downloads, (Ints{24, 72}));
}

// product = x * weights, for x of [batch, 2] and weights that have a default. The other outputs are those three again.
class SessionTest : public ::testing::Test {
 protected:
  static Model Load() {
    proto::ModelProto model;
    model.set_ir_version(10);
    model.add_opset_import()->set_version(18);
    proto::GraphProto& graph = *model.mutable_graph();
    proto::ValueInfoProto& x = *graph.add_input();
    x.set_name("x");
    auto& type = *x.mutable_type()->mutable_tensor_type();
    type.set_elem_type(proto::TensorProto::FLOAT);
    type.mutable_shape()->add_dim()->set_dim_param("batch");
    type.mutable_shape()->add_dim()->set_dim_value(2);
    graph.add_input()->set_name("weights");
    proto::TensorProto& weights = *graph.add_initializer();
    weights.set_name("weights");
    weights.set_data_type(proto::TensorProto::FLOAT);
    for (const int size : {2, 2}) weights.add_dims(size);
    for (const float value : {2.0F, 0.0F, 0.0F, 2.0F}) weights.add_float_data(value);
    const auto add = [&](const char* op_type, const Names& inputs, const std::string& output) {
      proto::NodeProto& node = *graph.add_node();
      node.set_op_type(op_type);
      node.set_name("makes " + output);
      for (const std::string& input : inputs) node.add_input(input);
      node.add_output(output);
      graph.add_output()->set_name(output);
    };
    add("MatMul", {"x", "weights"}, "product");
    for (const std::string name : {"product", "x", "weights"}) add("Identity", {name}, "same " + name);

    std::string folder = ::testing::TempDir() + "/ortlite-XXXXXX";
    EXPECT_NE(mkdtemp(folder.data()), nullptr);
    const std::string path = folder + "/model.onnx";
    std::ofstream(path, std::ios::binary) << model.SerializeAsString();
    Model loaded = Model::Load(path);
    std::remove(path.c_str());
    std::remove(folder.c_str());
    return loaded;
  }

  static Value Doubled(const Tensor& x) { return OpCase("Add").Input(x).Input(x).Run()[0]; }
};

TEST_F(SessionTest, RefusesWrongInputsAndCarriesOn) {
  Session session(Load());
  const Tensor x = Counting({3, 2});
  const std::vector<std::pair<std::vector<NamedValue>, std::string>> cases = {
      {{}, "the input \"x\" is missing"},
      {{{"y", x}}, "no input \"y\"; it takes \"x\""},
      {{{"x", x}, {"x", x}}, "given twice"},
      {{{"x", Counting({3, 2}, DType::kInt32)}}, "is int32, but the model expects float32"},
      {{{"x", Counting({2, 3})}}, "[2,3], but the model expects [batch,2]"},
      {{{"x", Counting({2})}}, "[2], but the model expects [batch,2]"},
      {{{"x", Value()}}, "must be a tensor"},
      {{{"x", Value(DType::kFloat32, {x})}}, "must be a tensor"},
      {{{"x", Placeholder(DType::kFloat32, {3, 2})}}, "no elements"},
      {{{"x", x}, {"weights", Counting({3, 3})}}, "node \"makes product\" (MatMul)"}};
  for (const auto& [inputs, text] : cases) {
    try {
      session.Run(inputs);
      ADD_FAILURE() << "no error about " << text;
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::kInvalid);
      EXPECT_NE(std::string(error.what()).find(text), std::string::npos) << error.what();
    }
    EXPECT_EQ(Mismatch(session.Run({{"x", x}})[0], Doubled(x), 0), "");
  }
}

TEST_F(SessionTest, Threads) {
  const Model model = Load();
  EXPECT_THROW(Session(model, {.threads = -1}), Error);
  EXPECT_THROW(Session(model, {.threads = 1'000'000}), Error);
  EXPECT_EQ(Session(model, {.threads = 2}).threads(), 2);
  EXPECT_GE(Session(model).threads(), 1);
}

TEST_F(SessionTest, ADefaultMayBeOverriddenInAnyRun) {
  Session session(Load());
  const Tensor x = Counting({1, 2});
  Tensor weights = Counting({2, 2});
  EXPECT_EQ(Mismatch(session.Run({{"x", x}, {"weights", weights}})[0], Floats({7, 10}).Reshaped({1, 2}), 0), "");
  EXPECT_EQ(Mismatch(session.Run({{"x", x}})[0], Doubled(x), 0), "");
  weights.values<float>()[0] = 0;
  EXPECT_EQ(Mismatch(session.Run({{"x", x}, {"weights", weights}})[0], Floats({6, 10}).Reshaped({1, 2}), 0), "");
}

TEST_F(SessionTest, ResultsOwnTheirMemory) {
  const Tensor x = Counting({3, 2});
  std::vector<Value> kept;
  {
    Session session(Load());
    kept = session.Run({{"x", x}});
    for (const Tensor& input : {x, Tensor::Borrow(x.dtype(), x.shape(), x.data())}) {
      std::vector<Value> outputs = session.Run({{"x", input}});
      for (size_t index = 0; index < outputs.size(); ++index) {
        EXPECT_EQ(Mismatch(outputs[index], kept[index], 0), "") << index;
        Tensor shared = outputs[index].tensor();
        FillZero(shared);
      }
    }
  }
  EXPECT_TRUE(Identical(x, Counting({3, 2})));
  EXPECT_EQ(Mismatch(kept[0], Doubled(x), 0), "");
  EXPECT_EQ(Mismatch(kept[3], Floats({2, 0, 0, 2}).Reshaped({2, 2}), 0), "");
}

TEST_F(SessionTest, ManyThreadsShareOneModel) {
  const Model model = Load();
  std::vector<std::thread> threads;
  threads.reserve(6);
  for (int thread = 0; thread < 6; ++thread) {
    threads.emplace_back([&model, thread] {
      Session session(model, {.threads = 1 + thread % 2});
      // More shapes than plans are kept, so that plans are dropped while others run them.
      for (int round = 0; round < 50; ++round) {
        const Tensor x = Random({(round * 7 + thread) % 40 * 100, 2}, round);
        EXPECT_TRUE(Identical(session.Run({{"x", x}})[0].tensor(), Doubled(x).tensor()));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace
}  // namespace ortlite::testing
