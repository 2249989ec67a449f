// Maps as the inputs and results of a session.
#include <gtest/gtest.h>
#include <ortlite_onnx.pb.h>

#include "ortlite/session.h"
#include "tests/harness/expect_fails.h"
#include "tests/harness/model_case.h"
#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

// It returns its map "map", and the maps that ZipMap makes of "x", twice.
Model MapModel(int key_type = proto::TensorProto::INT64) {
  ModelCase graph;
  graph.Output(graph.Add("Identity", {graph.Input("map")}));
  const std::string zipped = graph.Add("ZipMap", {graph.Input("x")}, {{"classlabels_int64s", Ints{4, 5}}});
  graph.Output(zipped).Output(graph.Add("Identity", {zipped}));
  proto::ModelProto model;
  model.ParseFromString(graph.Bytes());
  model.mutable_graph()->mutable_node(1)->set_domain("ai.onnx.ml");
  const auto declare = [&](proto::TypeProto& type) {
    type.mutable_map_type()->set_key_type(key_type);
    type.mutable_map_type()->mutable_value_type()->mutable_tensor_type()->set_elem_type(proto::TensorProto::FLOAT);
  };
  declare(*model.mutable_graph()->mutable_input(0)->mutable_type());
  declare(*model.mutable_graph()->mutable_output(1)->mutable_type()->mutable_sequence_type()->mutable_elem_type());
  const std::string bytes = model.SerializeAsString();
  return Model::FromBytes(std::as_bytes(std::span(bytes)));
}

TEST(Maps, AreDeclaredAndChecked) {
  const Model model = MapModel();
  EXPECT_EQ(model.inputs()[0].kind, ValueKind::kMap);
  EXPECT_EQ(model.outputs()[1].kind, ValueKind::kMapSequence);
  EXPECT_EQ(model.outputs()[1].key_dtype, DType::kInt64);
  EXPECT_EQ(model.outputs()[1].dtype, DType::kFloat32);
  ExpectThrows([] { MapModel(proto::TensorProto::INT8); }, "keys of type 3", ErrorKind::kUnsupported);

  Session session(model);
  const auto expect_refused = [&](const Value& map, std::string_view text) {
    ExpectThrows([&] { session.Run({{"map", map}, {"x", Counting({2})}}); }, text);
  };
  expect_refused(Counting({1}), "\"map\" must be a map");
  expect_refused(Value::MapSequence(IntsTensor({1}), Counting({1, 1})), "\"map\" must be a map");
  expect_refused(Value::Map(Tensor(DType::kString, {1}), Counting({1})), "keys of the input \"map\" are string");
  expect_refused(Value::Map(IntsTensor({1}), IntsTensor({1})), "\"map\" is int64");
}

TEST(Maps, ResultsShareNoMemory) {
  Session session(MapModel());
  const Value map = Value::Map(IntsTensor({1}), Counting({1}));
  const Tensor x = Counting({1, 2});
  const std::vector<Value> first = session.Run({{"map", map}, {"x", x}});
  const std::vector<Value> second = session.Run({{"map", map}, {"x", x}});
  EXPECT_NE(first[0].map_keys().data(), map.map_keys().data());
  EXPECT_NE(first[0].map_values().data(), map.map_values().data());
  EXPECT_NE(first[1].map_values().data(), x.data());
  EXPECT_NE(first[1].map_values().data(), first[2].map_values().data());
  EXPECT_NE(first[1].map_keys().data(), first[2].map_keys().data());
  EXPECT_NE(first[2].map_keys().data(), second[2].map_keys().data());
  EXPECT_EQ(first[2].map_keys().values<int64_t>()[1], 5);
  EXPECT_EQ(first[2].map_values().values<float>()[1], 2);
}

}  // namespace
}  // namespace ortlite::testing
