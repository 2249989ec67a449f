// A fixture for tests that build a model's message by hand, and need files for it.
#pragma once

#include <gtest/gtest.h>
#include <ortlite_onnx.pb.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace ortlite::testing {

inline proto::NodeProto& AddNode(proto::GraphProto& graph, const std::string& type,
                                 const std::vector<std::string>& inputs, const std::string& output) {
  proto::NodeProto& node = *graph.add_node();
  node.set_op_type(type);
  for (const std::string& input : inputs) node.add_input(input);
  node.add_output(output);
  return node;
}

// The graph starts with the input x and the output y, and the folder empty.
class ModelFileFixture : public ::testing::Test {
 protected:
  explicit ModelFileFixture(int opset) {
    EXPECT_NE(mkdtemp(folder_.data()), nullptr);
    model_.set_ir_version(10);
    model_.add_opset_import()->set_version(opset);
    graph().add_input()->set_name("x");
    graph().add_output()->set_name("y");
  }

  void TearDown() override { std::filesystem::remove_all(folder_); }

  proto::GraphProto& graph() { return *model_.mutable_graph(); }
  std::string PathOf(const std::string& name) const { return folder_ + "/" + name; }
  void Write(const std::string& name, const std::string& bytes) const {
    std::ofstream(PathOf(name), std::ios::binary) << bytes;
  }

  std::string folder_ = ::testing::TempDir() + "/ortlite-XXXXXX";
  proto::ModelProto model_;
};

}  // namespace ortlite::testing
