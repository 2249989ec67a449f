// ModelOptions::initializers.
#include <gtest/gtest.h>

#include "core/tensor/elements.h"
#include "ortlite/session.h"
#include "tests/harness/expect_fails.h"
#include "tests/harness/model_case.h"
#include "tests/harness/model_file_fixture.h"
#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

Tensor RunOn(const Model& model, const Tensor& x) { return Session(model).Run({x})[0].tensor(); }

Model Product(const Tensor& weights, const ModelOptions& options = {}) {
  ModelCase model;
  return model.Output(model.Add("MatMul", {model.Input("x"), model.Constant(weights, "w")})).Load(options);
}

TEST(ReplacedInitializers, AreCopiedAndPackedLikeTheModelsOwn) {
  for (const int64_t size : {3, 96}) {
    const Tensor x = Random({2, size}, 1);
    const Tensor weights = Random({size, size}, 2);
    ModelOptions options;
    options.initializers["w"] = weights.Clone();
    const Model model = Product(Random({size, size}, 3), options);
    FillZero(options.initializers["w"]);
    EXPECT_TRUE(Identical(RunOn(model, x), RunOn(Product(weights), x)));
  }
}

TEST(ReplacedInitializers, MustFit) {
  const auto load = [](const Tensor& given) {
    ModelOptions options;
    options.initializers["w"] = given;
    Product(Random({2, 3}, 1), options);
  };
  ExpectThrows([&] { load(Random({3, 2}, 1)); }, "\"w\": it is float32[2,3], but its replacement is float32[3,2]");
  ExpectThrows([&] { load(Tensor(DType::kInt32, {2, 3})); }, "its replacement is int32[2,3]");
  ExpectThrows([&] { load(Tensor()); }, "host memory");
}

TEST(ReplacedInitializers, OneThatTheModelLacksIsReported) {
  std::string warning;
  ModelOptions options;
  options.on_warning = [&](std::string_view text) { warning = text; };
  options.initializers["v"] = Random({2, 3}, 1);
  Product(Random({2, 3}, 1), options);
  EXPECT_NE(warning.find("no initializer \"v\""), std::string::npos) << warning;
}

TEST(ReplacedInitializers, NeedNoExternalFile) {
  proto::ModelProto message;
  message.set_ir_version(10);
  message.add_opset_import()->set_version(21);
  proto::GraphProto& graph = *message.mutable_graph();
  graph.add_input()->set_name("x");
  graph.add_output()->set_name("y");
  AddNode(graph, "Add", {"x", "w"}, "y");
  proto::TensorProto& weights = *graph.add_initializer();
  weights.set_name("w");
  weights.set_data_type(proto::TensorProto::FLOAT);
  weights.add_dims(2);
  weights.set_data_location(proto::TensorProto::EXTERNAL);
  proto::StringStringEntryProto& entry = *weights.add_external_data();
  entry.set_key("location");
  entry.set_value("absent.bin");

  ModelOptions options;
  options.initializers["w"] = Tensor::From<float>({2}, {10, 20});
  const std::string bytes = message.SerializeAsString();
  const Model model = Model::FromBytes(std::as_bytes(std::span(bytes)), options);
  EXPECT_TRUE(model.properties().external_files.empty());
  EXPECT_TRUE(Identical(RunOn(model, Tensor::From<float>({2}, {1, 2})), Tensor::From<float>({2}, {11, 22})));
}

}  // namespace
}  // namespace ortlite::testing
