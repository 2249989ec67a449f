#include "runtime/plugin.h"

#include <gtest/gtest.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "core/system/files.h"
#include "core/tensor/dtype.h"
#include "tests/embedding/samples.h"
#include "tests/harness/expect_fails.h"

namespace ortlite::testing {
namespace {

namespace fs = std::filesystem;

std::string PluginPath(const std::string& name) {
#if defined(_WIN32)
  return (fs::path(_pgmptr).parent_path() / "test_plugins" / ("lib" + name + ".dll")).string();
#else
  return fs::canonical("/proc/self/exe").parent_path() / "test_plugins" / ("lib" + name + ".so");
#endif
}

CustomOperator Sample(const std::string& name) {
  for (const CustomOperator& op : LoadPlugin(PluginPath("samples"))) {
    if (op.name == name) return op;
  }
  throw std::invalid_argument(name);
}

std::vector<Tensor> Apply(const CustomOperator& op, const CustomNode& node, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> outputs;
  for (const TensorType& type : op.infer(node, inputs)) outputs.emplace_back(type.dtype, type.shape);
  op.compute(node, inputs, outputs);
  return outputs;
}

void ExpectAlike(const CustomOperator& own, const CustomNode& node, const std::vector<Tensor>& inputs, size_t count) {
  const CustomOperator loaded = Sample(own.name);
  EXPECT_EQ(loaded.domain, own.domain);
  EXPECT_EQ(loaded.shape_inputs, own.shape_inputs);
  const std::vector<Tensor> got = Apply(loaded, node, inputs), expected = Apply(own, node, inputs);
  ASSERT_EQ(got.size(), count);
  ASSERT_EQ(expected.size(), count);
  for (size_t index = 0; index < count; ++index) {
    SCOPED_TRACE(index);
    ASSERT_EQ(got[index].dtype(), expected[index].dtype());
    ASSERT_EQ(got[index].shape(), expected[index].shape());
    if (got[index].dtype() == DType::kString) {
      EXPECT_TRUE(std::ranges::equal(got[index].values<std::string>(), expected[index].values<std::string>()));
    } else if (got[index].size() > 0) {
      EXPECT_EQ(std::memcmp(got[index].data(), expected[index].data(), got[index].byte_size()), 0);
    }
  }
}

TEST(Plugin, PassesTensorsOfEveryType) {
  std::vector<Tensor> inputs = {Tensor::From<std::string>({2, 1}, {std::string("a\0b", 3), ""}), Tensor(),
                                Tensor(DType::kString, {0}), Tensor(DType::kFloat32, {2, 0})};
  for (int code = 1; code < kDTypeCount; ++code) {
    if (static_cast<DType>(code) == DType::kString) continue;
    Tensor& input = inputs.emplace_back(static_cast<DType>(code), Shape{2, 4});
    std::memset(input.data(), 1, input.byte_size());
  }
  ExpectAlike(samples::Flatten(), {}, inputs, inputs.size() - 1);
}

TEST(Plugin, PassesAttributesOfEveryType) {
  const CustomNode node = {.opset = 3,
                           .output_count = 2,
                           .attributes = {{"int", int64_t{-5}},
                                          {"ints", std::vector<int64_t>{7}},
                                          {"float", 0.25F},
                                          {"floats", std::vector<float>{}},
                                          {"string", std::string("\0z", 2)},
                                          {"strings", std::vector<std::string>{"p", "q"}},
                                          {"tensor", Tensor::From<int64_t>({}, {9})}}};
  ExpectAlike(samples::Describe(), node, {}, 5);
}

TEST(Plugin, KnowsTheLibrarysTypes) { ExpectAlike(samples::Types(), {}, {}, 2); }

TEST(Plugin, TurnsExceptionsIntoErrors) {
  const auto throwing = [op = Sample("Throw")](const std::string& what) {
    return [=] { op.infer({.attributes = {{"what", what}}}, {}); };
  };
  ExpectThrows(throwing("error"), "not \\x1b[here", ErrorKind::kUnsupported);
  ExpectThrows(throwing("standard"), "too far");
  ExpectThrows(throwing("memory"), "memory", ErrorKind::kOutOfMemory);
  ExpectThrows(throwing("misread"), "a tensor of int8 was read as float32");
  ExpectThrows(throwing("negative"), "negative");
  ExpectThrows(throwing("number"), "no std::exception");
  ExpectThrows([] { Sample("Throw").infer({}, {}); }, "the attribute what is missing");
}

TEST(Plugin, RefusesAReplacedOutputOfAnotherShape) {
  const std::vector<Tensor> inputs = {Tensor(DType::kFloat32, {3})};
  std::vector<Tensor> outputs = {Tensor(DType::kFloat32, {2})};
  ExpectThrows([&] { Sample("Flatten").compute({}, inputs, outputs); }, "replaced an output");
}

TEST(Plugin, MayBeWrittenInC) {
  const CustomOperator repeat = LoadPlugin(PluginPath("plain")).at(0);
  const Tensor pair = Tensor::From<float>({2}, {1, 2});
  const Tensor result = Apply(repeat, {}, {pair, Tensor::From<int64_t>({}, {2})}).at(0);
  EXPECT_EQ(result.shape(), (Shape{2, 2}));
  EXPECT_TRUE(std::ranges::equal(result.values<float>(), std::vector<float>{1, 2, 1, 2}));
  ExpectThrows([&] { Apply(repeat, {}, {pair, pair}); }, "it takes float32 and int64");
  ExpectThrows([&] { Apply(repeat, {}, {pair, Tensor::From<int64_t>({}, {-4})}); }, "-4");
}

class PluginFile : public ::testing::Test {
 protected:
  PluginFile() {
    std::string pattern = (fs::temp_directory_path() / "ortlite-XXXXXX").string();
    folder_ = mkdtemp(pattern.data());
    fs::current_path(folder_);
  }
  ~PluginFile() override {
    fs::current_path(before_);
    fs::remove_all(folder_);
  }

  static void ExpectRefusal(const std::string& path, ErrorKind kind, const std::string& text) {
    ExpectThrows([&] { LoadPlugin(path); }, text, kind);
    ExpectThrows([&] { LoadPlugin(path); }, path, kind);
  }

 private:
  fs::path before_ = fs::current_path();
  fs::path folder_;
};

TEST_F(PluginFile, ABareNameIsInTheCurrentFolder) {
  const fs::path plugin = ToPath(PluginPath("plain"));
  fs::current_path(plugin.parent_path());
  EXPECT_EQ(LoadPlugin(plugin.filename().string()).size(), 1);
  ExpectRefusal("libm.so.6", ErrorKind::kIo, "No such file");
}

TEST_F(PluginFile, RefusesWhatIsNoPlugin) {
  ExpectRefusal(".", ErrorKind::kIo, "a folder");
  std::ofstream("notes.so") << std::string(100, 'x');
  ExpectRefusal("notes.so", ErrorKind::kInvalid, "not a shared library");
  fs::resize_file("notes.so", 0);
  ExpectRefusal("notes.so", ErrorKind::kInvalid, "not a shared library");
  fs::copy_file(PluginPath("plain"), "short.so");
  fs::resize_file("short.so", 2000);
  ExpectRefusal("short.so", ErrorKind::kInvalid, "truncated");
  ExpectRefusal(PluginPath("foreign"), ErrorKind::kInvalid, "no plug-in of ortlite");
}

TEST_F(PluginFile, RefusesOtherVersions) {
  ExpectRefusal(PluginPath("newer"), ErrorKind::kUnsupported,
                "ABI version " + std::to_string(ORTLITE_OPERATOR_ABI + 1));
  ExpectRefusal(PluginPath("unversioned"), ErrorKind::kInvalid, "ABI version is 0");
}

TEST(OperatorSet, IsValidated) {
  const auto reading = [](OrtliteOperatorSet set) { return [=] { OperatorsOf(set); }; };
  const OrtliteOperator nameless = {}, idle = {.domain = "", .name = "Idle"};
  ExpectThrows(reading({1, 0, nullptr, "no licence"}), "no licence", ErrorKind::kUnsupported);
  ExpectThrows(reading({1, 2, nullptr, nullptr}), "lists none");
  ExpectThrows(reading({1, 1, &nameless, nullptr}), "its name");
  ExpectThrows(reading({1, 1, &idle, nullptr}), "\"Idle\" lacks a function");
}

TEST(OperatorSet, AFailedCallbackFailsTheCall) {
  using Function = OrtliteStatus (*)(void*, OrtliteCall*);
  const auto computing = [](Function function) {
    return [=] {
      const OrtliteOperator op = {.domain = "", .name = "Wrong", .infer = function, .compute = function};
      std::vector<Tensor> outputs = {Tensor(DType::kString, {1}), Tensor(DType::kInt8, {1})};
      OperatorsOf({1, 1, &op, nullptr})[0].compute({}, {}, outputs);
    };
  };
  const Function careless = [](void*, OrtliteCall* call) -> OrtliteStatus {
    call->write_string(call, 0, 1, {"x", 1});
    return ORTLITE_OK;
  };
  ExpectThrows(computing(careless), "element 1 of output 0");
  ExpectThrows(computing([](void*, OrtliteCall* call) { return call->write_string(call, 1, 0, {"x", 1}); }), "int8");
  ExpectThrows(
      computing([](void*, OrtliteCall* call) { return call->describe_output(call, ORTLITE_INT8, nullptr, 0); }),
      "only the shape function");
  ExpectThrows(computing([](void*, OrtliteCall*) -> OrtliteStatus { return ORTLITE_IO; }), "status 3", ErrorKind::kIo);
}

}  // namespace
}  // namespace ortlite::testing
