// The structure of imported graphs, which results alone do not show. tests/python/test_import.py covers the rest.
#include "runtime/onnx/importer.h"

#include <gtest/gtest.h>
#include <ortlite_onnx.pb.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

#include "core/allocator.h"
#include "runtime/onnx/message_file.h"
#include "runtime/weights/weights.h"

namespace ortlite {
namespace {

using Names = std::vector<std::string>;

proto::NodeProto& AddNode(proto::GraphProto& graph, const std::string& type, const Names& inputs,
                          const std::string& output) {
  proto::NodeProto& node = *graph.add_node();
  node.set_op_type(type);
  for (const std::string& input : inputs) node.add_input(input);
  node.add_output(output);
  return node;
}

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

class ImporterTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    model_.set_ir_version(10);
    model_.add_opset_import()->set_version(18);
    graph().add_input()->set_name("x");
    graph().add_output()->set_name("y");
  }

  void TearDown() override {
    std::remove(path().c_str());
    std::remove(folder_.c_str());
  }

  proto::GraphProto& graph() { return *model_.mutable_graph(); }
  std::string path() const { return folder_ + "/model.onnx"; }
  void Save() const { std::ofstream(path(), std::ios::binary) << model_.SerializeAsString(); }

  ImportedModel Import() const {
    Save();
    PlanningContext context;
    return ImportModel(std::make_shared<InputFile>(path()), {[](std::string_view warning) { ADD_FAILURE() << warning; },
                                                             [&](Graph& graph) { LoadWeights(graph, {}, context); }});
  }

 private:
  std::string folder_ = testing::TempDir() + "/ortlite-XXXXXX";
  proto::ModelProto model_;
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
}  // namespace ortlite
