// What a model needs of its files and buffers, during the load and after it.
#include <gtest/gtest.h>
#include <ortlite_onnx.pb.h>

#include <chrono>
#include <filesystem>
#include <fstream>

#include "core/tensor/elements.h"
#include "tests/harness/expect_fails.h"
#include "tests/harness/graph_case.h"
#include "tests/harness/model_file_fixture.h"
#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

namespace fs = std::filesystem;

std::string BytesOf(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.byte_size())};
}

std::span<const std::byte> Span(const std::string& text) { return std::as_bytes(std::span(text)); }

// y = Gather(table, x) * inside * outside, where only `inside` is in the model's own file.
class ModelFiles : public ModelFileFixture {
 protected:
  ModelFiles() : ModelFileFixture(/*opset=*/21) {
    AddNode(graph(), "Gather", {"table", "x"}, "rows");
    AddNode(graph(), "MatMul", {"rows", "inside"}, "half");
    AddNode(graph(), "MatMul", {"half", "outside"}, "y");
    AddWeight("inside", {64, 80}).set_raw_data(BytesOf(Random({64, 80}, 2)));
    AddExternal("table", table_);
    AddExternal("outside", Random({80, 64}, 3));
  }

  proto::TensorProto& AddWeight(const std::string& name, const Shape& shape) {
    proto::TensorProto& tensor = *graph().add_initializer();
    tensor.set_name(name);
    tensor.set_data_type(proto::TensorProto::FLOAT);
    for (const int64_t size : shape) tensor.add_dims(size);
    return tensor;
  }

  // At an offset that is not aligned.
  void AddExternal(const std::string& name, const Tensor& values) {
    proto::TensorProto& tensor = AddWeight(name, values.shape());
    tensor.set_data_location(proto::TensorProto::EXTERNAL);
    for (const auto& [key, value] :
         {std::pair("location", std::string("data")), {"offset", std::to_string(data_.size())}}) {
      proto::StringStringEntryProto& entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    data_ += BytesOf(values);
  }

  Model Load(const ModelOptions& options = {}) const {
    Write("model.onnx", model_.SerializeAsString());
    Write("data", data_);
    return Model::Load(PathOf("model.onnx"), options);
  }

  static Tensor Run(const Model& model, int64_t rows = 1) {
    Tensor indices(DType::kInt64, {rows});
    indices.values<int64_t>()[0] = 1023;
    return Session(model).Run({indices})[0].tensor();
  }

  std::string data_ = "odd";
  const Tensor table_ = Random({1024, 64});
};

TEST_F(ModelFiles, AreNotNeededOnceItHasLoaded) {
  const std::vector<std::function<void(const std::string&)>> harms = {
      [&](const std::string& name) { Write(name, std::string(fs::file_size(PathOf(name)), 'x')); },
      [&](const std::string& name) { fs::resize_file(PathOf(name), 0); },
      [&](const std::string& name) { fs::remove(PathOf(name)); }};
  for (const bool optimize : {true, false}) {
    const Model intact = Load({.optimize = optimize});
    const std::vector<Tensor> expected = {Run(intact), Run(intact, 40)};
    for (const auto& harm : harms) {
      const Model fresh = Load({.optimize = optimize});
      const Model used = Load({.optimize = optimize});
      Run(used);
      harm("model.onnx");
      harm("data");
      EXPECT_TRUE(Identical(Run(fresh), expected[0]));
      EXPECT_TRUE(Identical(Run(used, 40), expected[1]));
    }
  }
}

TEST_F(ModelFiles, ThatChangeDuringTheLoadAreNoticed) {
  // The warning about a function's opset comes once both files are open, and before the weights are read.
  proto::FunctionProto& function = *model_.add_functions();
  function.set_name("Nothing");
  function.add_opset_import()->set_version(99);
  graph().add_node()->set_op_type("Nothing");
  for (const std::string name : {"model.onnx", "data"}) {
    for (const bool truncate : {false, true}) {
      const auto harm = [&](std::string_view) {
        Write(name, std::string(truncate ? 0 : fs::file_size(PathOf(name)), 'x'));
        // A file system's clock may not have ticked since the file was made.
        fs::last_write_time(PathOf(name), fs::last_write_time(PathOf(name)) + std::chrono::seconds(2));
      };
      ExpectThrows([&] { Load({.on_warning = harm}); }, name + "\" changed while the model was loading",
                   ErrorKind::kIo);
    }
  }
}

TEST_F(ModelFiles, CanBeMapped) {
  // Of two weights that are used as they lie, only the aligned one can be mapped.
  AddExternal("unaligned", table_);
  data_ += '.';
  AddExternal("aligned", table_);
  AddNode(graph(), "Add", {"unaligned", "aligned"}, "sum");
  const Model read = Load();
  const Model mapped = Load({.mmap = true});
  EXPECT_EQ(read.weight_bytes() - mapped.weight_bytes(), 2 * table_.byte_size());
  EXPECT_TRUE(Identical(Run(mapped), Run(read)));
  const auto sum = [](const Model& model) {
    return Session(model).Run({Tensor(DType::kInt64, {1})}, {.outputs = {"sum"}})[0].tensor();
  };
  EXPECT_TRUE(Identical(sum(mapped), sum(read)));
}

TEST_F(ModelFiles, CanBeBytes) {
  const Tensor expected = Run(Load());
  std::string bytes = model_.SerializeAsString();
  EXPECT_TRUE(Identical(Run(Model::FromBytes(Span(bytes), {}, {.folder = folder_})), expected));
  ExpectThrows([&] { Model::FromBytes(Span(bytes)); }, "in the external file \"data\"");
  ExpectThrows([&] { Model::FromBytes(Span(bytes), {}, {{{"data", Span(data_).first(999)}}}); }, "truncated");
  ExpectThrows([&] { Model::FromBytes(Span(bytes).first(999)); }, "truncated");
  ExpectThrows([&] { Model::FromBytes({}); }, "empty");

  const Model model = Model::FromBytes(Span(bytes), {.mmap = true}, {{{"data", Span(data_)}}, "no such folder"});
  bytes.assign(bytes.size(), 'x');
  data_.assign(data_.size(), 'x');
  EXPECT_TRUE(Identical(Run(model), expected));
}

TEST_F(ModelFiles, DescribeThemselves) {
  model_.set_producer_name("maker");
  model_.set_producer_version("1.2");
  model_.set_domain("org.example");
  model_.set_model_version(7);
  model_.set_doc_string("about it");
  graph().set_name("main");
  graph().set_doc_string("about the graph");
  model_.mutable_opset_import(0)->set_domain("ai.onnx");
  std::string notes;
  const Model model = Load({.on_note = [&](std::string_view note) { notes += note; }});
  const ModelProperties& found = model.properties();
  EXPECT_EQ(std::pair(found.ir_version, found.version), (std::pair<int64_t, int64_t>(10, 7)));
  EXPECT_EQ(found.opsets, (std::map<std::string, int64_t>{{"", 21}}));
  EXPECT_EQ((std::vector{found.producer, found.producer_version, found.domain, found.description, found.graph_name,
                         found.graph_description}),
            (std::vector<std::string>{"maker", "1.2", "org.example", "about it", "main", "about the graph"}));
  EXPECT_EQ(found.external_files, std::vector<std::string>{"data"});
  EXPECT_NE(notes.find("3 nodes"), std::string::npos) << notes;
}

TEST_F(ModelFiles, HaveFunctionsThatUseAndYieldToCustomOperators) {
  for (const auto& [name, body] : {std::pair("Outer", "Inner"), {"Inner", "Missing"}}) {
    proto::FunctionProto& function = *model_.add_functions();
    function.set_domain("own");
    function.set_name(name);
    function.add_input("a");
    function.add_output("b");
    proto::GraphProto nodes;
    AddNode(nodes, body, {"a"}, "b").set_domain("own");
    *function.mutable_node() = nodes.node();
  }
  proto::OperatorSetIdProto& opset = *model_.add_opset_import();
  opset.set_domain("own");
  opset.set_version(3);
  AddNode(graph(), "Outer", {"x"}, "version").set_domain("own");
  const CustomOperator inner{"own", "Inner",
                             [](auto&&...) {
                               return std::vector<TensorType>{{DType::kInt32, {}}};
                             },
                             [](const CustomNode& node, std::span<const Tensor>, std::span<Tensor> outputs) {
                               outputs[0].values<int32_t>()[0] = node.opset;
                             }};
  Session session(Load({.operators = {inner}}));
  EXPECT_EQ(session.Run({Tensor(DType::kInt64, {1})}, {.outputs = {"version"}})[0].tensor().values<int32_t>()[0], 3);
}

}  // namespace
}  // namespace ortlite::testing
