// The structure of imported graphs, which results alone do not show. tests/python/test_import.py covers the rest.
#include "runtime/onnx/importer.h"

#include <gtest/gtest.h>
#include <ortlite_onnx.pb.h>

#include <string>
#include <vector>

#include "core/system/allocator.h"
#include "runtime/onnx/message_file.h"
#include "runtime/weights/weights.h"
#include "tests/harness/model_file_fixture.h"

namespace ortlite::testing {
namespace {

using Names = std::vector<std::string>;

proto::GraphProto& AddBranch(proto::NodeProto& node, const std::string& name, const std::string& output) {
  proto::AttributeProto& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(proto::AttributeProto::GRAPH);
  attribute.mutable_g()->add_output()->set_name(output);
  return *attribute.mutable_g();
}

void AddBytes(proto::GraphProto& graph, const std::string& name, const std::string& bytes) {
  proto::TensorProto& tensor = *graph.add_initializer();
  tensor.set_name(name);
  tensor.set_data_type(proto::TensorProto::UINT8);
  tensor.add_dims(static_cast<int64_t>(bytes.size()));
  tensor.set_raw_data(bytes);
}

Names NamesOf(const Graph& graph, const std::vector<ValueId>& values) {
  Names names;
  for (const ValueId value : values) names.push_back(graph.values[value].name);
  return names;
}

class ImporterTest : public ModelFileFixture {
 protected:
  ImporterTest() : ModelFileFixture(/*opset=*/18) {}

  std::string path() const { return PathOf("model.onnx"); }
  void Save() const { Write("model.onnx", model_.SerializeAsString()); }

  ImportedModel Import() const {
    Save();
    PlanningContext context;
    return ImportModel(std::make_shared<InputFile>(path()), {[](std::string_view warning) { ADD_FAILURE() << warning; },
                                                             [&](Graph& graph) { LoadWeights(graph, {}, context); }});
  }
};

TEST_F(ImporterTest, LeavesLargeTensorsToOneAlignedRead) {
  const std::string large(100'001, 'w');
  AddBytes(graph(), "before", "a");
  AddBytes(graph(), "y", large);
  AddBytes(graph(), "after", "b");
  const ImportedModel imported = Import();
  const Tensor& weights = imported.graph.values[imported.graph.outputs[0]].tensor;
  EXPECT_EQ(std::string_view(static_cast<const char*>(weights.data()), weights.size()), large);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(weights.data()) % kAlignment, 0U);

  MessageFile file(std::make_shared<InputFile>(path()));
  proto::ModelProto parsed;
  file.Parse(parsed);
  ASSERT_EQ(parsed.graph().initializer_size(), 3);
  EXPECT_EQ(parsed.graph().initializer(0).raw_data(), "a");
  EXPECT_FALSE(parsed.graph().initializer(1).has_raw_data());
  EXPECT_EQ(file.RawData(parsed.graph().initializer(1)).value_or(FileRange()).bytes, 100'001);
  EXPECT_EQ(parsed.graph().initializer(2).raw_data(), "b");
}

TEST_F(ImporterTest, KeepsDenotations) {
  AddBytes(graph(), "y", "y");
  proto::ValueInfoProto& input = *graph().mutable_input(0);
  input.mutable_type()->set_denotation("IMAGE");
  input.mutable_type()->mutable_tensor_type()->mutable_shape()->add_dim()->set_denotation("DATA_BATCH");
  const ValueInfo declared = Import().inputs.at(0);
  EXPECT_EQ(declared.denotation, "IMAGE");
  EXPECT_EQ(declared.shape.value().at(0).denotation, "DATA_BATCH");
}

TEST_F(ImporterTest, SharesConstantsAndCapturesTheRest) {
  AddBytes(graph(), "constant", "c");
  AddBytes(graph(), "default", "d");
  graph().add_input()->set_name("default");
  proto::NodeProto& node = AddNode(graph(), "If", {"x"}, "y");
  AddNode(AddBranch(node, "then_branch", "sum"), "Add", {"constant", "default"}, "sum");
  AddBranch(node, "else_branch", "later");
  AddNode(graph(), "Neg", {"x"}, "later");

  const ImportedModel imported = Import();
  const Graph& main = imported.graph;
  EXPECT_FALSE(imported.inputs[0].has_default);
  EXPECT_TRUE(imported.inputs[1].has_default);
  EXPECT_EQ(main.values[main.inputs[1]].tensor.size(), 1);
  ASSERT_EQ(main.nodes.size(), 2U);
  const Node& branch = main.nodes[1];
  EXPECT_EQ(NamesOf(main, branch.inputs), (Names{"x", "default", "later"}));
  EXPECT_EQ(branch.capture_count, 2);
  for (const auto& subgraph : branch.subgraphs) {
    EXPECT_EQ(NamesOf(*subgraph, subgraph->inputs), (Names{"default", "later"}));
    EXPECT_EQ(subgraph->values[subgraph->inputs[0]].tensor.dtype(), DType::kUndefined);
  }
  const Graph& then_branch = *branch.subgraphs.at(0);
  EXPECT_EQ(then_branch.values[then_branch.nodes.at(0).inputs[0]].tensor.size(), 1);
}

TEST_F(ImporterTest, CapturesThroughEveryLevel) {
  AddNode(graph(), "Neg", {"x"}, "outer");
  proto::NodeProto& node = AddNode(graph(), "If", {"x"}, "y");
  proto::NodeProto& inner = AddNode(AddBranch(node, "then_branch", "z"), "If", {"x"}, "z");
  AddBranch(inner, "then_branch", "outer");
  AddBranch(inner, "else_branch", "x");
  AddBranch(node, "else_branch", "x");

  const Graph main = Import().graph;
  EXPECT_EQ(NamesOf(main, main.nodes.at(1).inputs), (Names{"x", "x", "outer"}));
  const Graph& middle = *main.nodes[1].subgraphs.at(0);
  EXPECT_EQ(NamesOf(middle, middle.nodes.at(0).inputs), (Names{"x", "outer", "x"}));
}

TEST_F(ImporterTest, SortsAChainDeeperThanTheCallStack) {
  constexpr int kLength = 100'000;
  const auto name = [](int link) { return link == 0 ? "x" : link == kLength ? "y" : std::to_string(link); };
  for (int link = kLength; link > 0; --link) AddNode(graph(), "Neg", {name(link - 1)}, name(link));

  const Graph main = Import().graph;
  ValueId previous = main.inputs[0];
  for (const Node& node : main.nodes) {
    ASSERT_EQ(node.inputs[0], previous);
    previous = node.outputs[0];
  }
  EXPECT_EQ(previous, main.outputs[0]);
}

}  // namespace
}  // namespace ortlite::testing
