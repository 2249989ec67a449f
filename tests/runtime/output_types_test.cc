// Model::InferOutputs. tests/python/binding/test_inferred_outputs.py holds it to real runs and to onnxruntime.
#include <gtest/gtest.h>
#include <ortlite_onnx.pb.h>

#include <cctype>
#include <limits>

#include "core/tensor/dtype.h"
#include "tests/harness/model_case.h"
#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

class OutputTypes : public ::testing::Test {
 protected:
  // Each size is a number or a name.
  std::string Input(const ModelCase::Names& sizes, DType dtype = DType::kFloat32) {
    proto::TypeProto::Tensor& type = *declared_.emplace_back().mutable_tensor_type();
    type.set_elem_type(static_cast<int>(dtype));
    type.mutable_shape();
    for (const std::string& size : sizes) {
      proto::TensorShapeProto::Dimension& axis = *type.mutable_shape()->add_dim();
      std::isdigit(size[0]) != 0 ? axis.set_dim_value(std::stoi(size)) : axis.set_dim_param(size);
    }
    return model_.Input("input" + std::to_string(declared_.size()));
  }

  std::string Add(const std::string& op_type, const ModelCase::Names& inputs, const Attributes& attributes = {}) {
    return model_.Add(op_type, inputs, attributes);
  }
  std::string Weights(const Shape& shape) { return model_.Constant(Random(shape, 1)); }
  std::string List(const Shape& values) { return model_.IntList(values); }

  // As "float32[N,?,3]".
  std::string TypeOf(const std::string& value) {
    proto::ModelProto message;
    message.ParseFromString(model_.Output(value).Bytes());
    for (int index = 0; index < std::ssize(declared_); ++index)
      *message.mutable_graph()->mutable_input(index)->mutable_type() = declared_[index];
    const std::string bytes = message.SerializeAsString();
    const ValueInfo output = Model::FromBytes(std::as_bytes(std::span(bytes))).InferOutputs().back();
    std::string text(output.dtype == DType::kUndefined ? "?" : Name(output.dtype));
    if (!output.shape) return text;
    std::string sizes;
    for (const Dimension& axis : *output.shape)
      sizes += "," + (axis.size ? std::to_string(*axis.size) : axis.name.empty() ? "?" : axis.name);
    return text + "[" + sizes.substr(sizes.empty() ? 0 : 1) + "]";
  }

  ModelCase model_;
  std::vector<proto::TypeProto> declared_;
};

TEST_F(OutputTypes, FollowSizesThroughAConvolutionalNetwork) {
  const std::string x = Input({"N", "3", "H", "W"});
  const std::string same = Add("Conv", {x, Weights({8, 3, 3, 3})}, {{"pads", Shape{1, 1, 1, 1}}});
  EXPECT_EQ(TypeOf(Add("Relu", {same})), "float32[N,8,H,W]");
  EXPECT_EQ(TypeOf(Add("Conv", {x, Weights({8, 3, 7, 1})})), "float32[N,8,?,W]");
  const std::string flat = Add("Flatten", {Add("GlobalAveragePool", {same})});
  EXPECT_EQ(TypeOf(Add("Gemm", {flat, Weights({10, 8})}, {{"transB", 1}})), "float32[N,10]");
  EXPECT_EQ(TypeOf(Add("ArgMax", {same}, {{"axis", 1}})), "int64[N,1,H,W]");
  EXPECT_EQ(TypeOf(Add("Conv", {Input({"N", "C", "9"}), Weights({4, 6, 3})})), "float32[N,4,7]");
}

TEST_F(OutputTypes, FollowListsOfSizes) {
  const std::string x = Input({"B", "T", "96"});
  const std::string outer = Add("Slice", {Add("Shape", {x}), List({0}), List({2})});
  const std::string heads = Add("Reshape", {x, Add("Concat", {outer, List({-1, 32})}, {{"axis", 0}})});
  EXPECT_EQ(TypeOf(heads), "float32[B,T,3,32]");
  const std::string queries = Add("Transpose", {heads}, {{"perm", Shape{0, 2, 1, 3}}});
  const std::string keys = Add("Transpose", {heads}, {{"perm", Shape{0, 2, 3, 1}}});
  EXPECT_EQ(TypeOf(Add("MatMul", {Add("Softmax", {Add("MatMul", {queries, keys})}), queries})), "float32[B,3,T,32]");
  EXPECT_EQ(TypeOf(Add("ConstantOfShape", {outer})), "float32[B,T]");
  const std::string anyhow = Add("Reshape", {x, Input({"3"}, DType::kInt64)});
  EXPECT_EQ(TypeOf(Add("MatMul", {anyhow, Weights({96, 96})})), "float32[?,?,96]");
}

TEST_F(OutputTypes, JoinAxesThatMustAgree) {
  const std::string a = Input({"N", "P", "4"});
  const std::string b = Input({"N", "1", "4"});
  EXPECT_EQ(TypeOf(Add("Concat", {a, b}, {{"axis", 1}})), "float32[N,?,4]");
  EXPECT_EQ(TypeOf(Add("Less", {a, b})), "bool[N,P,4]");
  EXPECT_EQ(TypeOf(Add("Add", {a, Input({"M", "5", "K"})})), "float32[?,5,4]");
}

TEST_F(OutputTypes, ClaimNothingThatHoldsOnlyForSomeSizes) {
  const std::string x = Input({"N", "2"});
  const auto slice = [&](int64_t start, int64_t end) { return TypeOf(Add("Slice", {x, List({start}), List({end})})); };
  EXPECT_EQ(slice(0, 1), "float32[?,2]");
  EXPECT_EQ(slice(0, 1'000'000'000), "float32[?,2]");
  EXPECT_EQ(slice(-5, 3), "float32[?,2]");
  EXPECT_EQ(slice(0, std::numeric_limits<int64_t>::max()), "float32[N,2]");
  EXPECT_EQ(TypeOf(Add("Squeeze", {x})), "float32");
  EXPECT_EQ(TypeOf(Add("Reshape", {x, List({-1, 14})})), "float32[?,14]");
  EXPECT_EQ(TypeOf(Add("Resize", {x, "", model_.Constant(Tensor::From<float>({2}, {1.00001F, 2}))})), "float32[?,4]");
  EXPECT_EQ(TypeOf(Add("NonZero", {x})), "int64[2,?]");
  // Equal names do not make sizes equal.
  const std::string rows = Add("Shape", {Input({"N"})});
  EXPECT_EQ(TypeOf(Add("Reshape", {x, Add("Concat", {rows, List({-1})}, {{"axis", 0}})})), "float32[?,?]");
}

TEST_F(OutputTypes, KeepWhatBothBranchesHave) {
  const std::string x = Input({"N", "3", "4"});
  ModelCase same;
  same.Output(same.Add("Neg", {x}));
  ModelCase summed;
  summed.Output(summed.Add("ReduceSum", {x, summed.IntList({1})}));
  const std::string chosen =
      model_.Add("If", {Input({}, DType::kBool)}, {}, {{"then_branch", &same}, {"else_branch", &summed}});
  EXPECT_EQ(TypeOf(chosen), "float32[N,?,4]");
}

TEST_F(OutputTypes, TakeADefaultForNoConstant) {
  const std::string x = Input({"6"});
  const std::string sizes = Input({"2"}, DType::kInt64);
  model_.Constant(Tensor::From<int64_t>({2}, {2, 3}), sizes);
  EXPECT_EQ(TypeOf(Add("Reshape", {x, sizes})), "float32[?,?]");
}

TEST_F(OutputTypes, StayOpenBehindANodeThatCannotRun) {
  EXPECT_EQ(TypeOf(Add("Neg", {Add("MatMul", {Input({"2", "3"}), Weights({4, 5})})})), "?");
}

}  // namespace
}  // namespace ortlite::testing
