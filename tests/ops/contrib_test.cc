// Values derived by hand. tests/python/test_contrib.py holds each operator's options to onnxruntime and to numpy.
#include <gtest/gtest.h>

#include <cmath>
#include <utility>

#include "tests/backends/random_operands.h"

namespace ortlite::testing {
namespace {

OpCase Microsoft(const std::string& op_type) { return OpCase(op_type, "com.microsoft"); }

Tensor Floats(Shape shape, const std::vector<double>& values) {
  return Numbers(DType::kFloat32, std::move(shape), values);
}

Tensor Int32s(Shape shape, const std::vector<double>& values) {
  return Numbers(DType::kInt32, std::move(shape), values);
}

TEST(RetiredOperators, ScaleAndShift) {
  OpCase("Affine").Opsets({1, 9}).Attr("alpha", 2.0).Attr("beta", 1.0).Input<float>({-1, 3}).Expect<float>({-1, 7});
  OpCase("Scale").Attr("scale", 0.5).Input<float>({-1, 3}).Expect<float>({-0.5, 1.5});
  OpCase("ImageScaler")
      .Attr("scale", 0.5)
      .Attr("bias", std::vector<float>{1, 10})
      .Input(Counting({1, 2, 1, 2}))
      .Expect<float>({1, 2, 1, 2}, {1.5, 2, 11.5, 12});
  // tanh(log 2) = 3/5, and softplus(log 3) = log 4.
  OpCase("ScaledTanh").Attr("alpha", 5.0).Attr("beta", std::log(2)).Input<float>({1, 0}).Expect<float>({3, 0});
  OpCase("ParametricSoftplus")
      .Attr("alpha", 1 / std::log(2))
      .Attr("beta", std::log(3))
      .Input<float>({1, 0})
      .Expect<float>({2, 1});
}

TEST(RetiredOperators, Cut) {
  const auto crop = [] { return OpCase("Crop").Attr("border", Ints{1, 0, 0, 1}).Input(Counting({1, 1, 3, 3})); };
  crop().Expect<float>({1, 1, 2, 2}, {2, 3, 5, 6});
  crop().Attr("scale", Ints{3, 1}).Expect<float>({1, 1, 3, 1}, {2, 5, 8});
  crop().Attr("scale", Ints{1, 3}).ExpectError("do not fit the picture [1,1,3,3]");
  OpCase("DynamicSlice").Input(Counting({5})).Input<int32_t>({1}).Input<int32_t>({-2}).Expect<float>({2, 3});
}

TEST(MicrosoftMatrices, InverseSwapsRows) {
  Microsoft("Inverse").Input<float>({2, 2}, {0, 2, 4, 2}).Expect<float>({2, 2}, {-0.25, 0.25, 0.5, 0});
}

TEST(MicrosoftMatrices, DistancesOfNearPointsKeepTheirDigits) {
  Microsoft("CDist")
      .Attr("metric", "euclidean")
      .Input<float>({1, 2}, {100000, 100000})
      .Input<float>({2, 2}, {100003, 100004, 100000, 100000})
      .Expect<float>({1, 2}, {5, 0});
}

TEST(MicrosoftDiffusion, SkipGroupNormNormalizesTheSum) {
  // The groups hold 1, 3 and 10, 30.
  Microsoft("SkipGroupNorm")
      .Attr("groups", 2)
      .Attr("activation", 0)
      .Attr("epsilon", 0.0)
      .Input<float>({1, 1, 2, 2}, {0, 0, 2, 20})
      .Input<float>({2, 3})
      .Input<float>({0, 1})
      .Input<float>({1, 2}, {1, 10})
      .ExpectAll({Floats({1, 1, 2, 2}, {-2, -2, 2, 4}), Floats({1, 1, 2, 2}, {1, 10, 3, 30})});
}

TEST(MicrosoftRegions, CropAndResizeAlignsCorners) {
  Microsoft("CropAndResize")
      .Attr("extrapolation_value", -1.0)
      .Input(Counting({1, 1, 2, 2}))
      .Input<float>({1, 4}, {0.5, 0, 0.5, 1.5})
      .Input<int32_t>({0})
      .Input<int32_t>({1, 4})
      .Expect<float>({1, 1, 1, 4}, {2, 2.5, 3, -1});
}

TEST(MicrosoftPacking, RemovesAndRestoresPadding) {
  const Tensor offsets = Int32s({2, 3}, {0, 3, 4, 1, 2, 5});
  const Tensor tokens = Floats({3, 1}, {1, 4, 5});
  Microsoft("RemovePadding")
      .Input(Counting({2, 3, 1}))
      .Input<int32_t>({1, 2})
      .ExpectAll({tokens, offsets, Int32s({3}, {0, 1, 3}), Int32s({1}, {2})});
  Microsoft("RestorePadding").Input(tokens).Input(offsets).Expect<float>({2, 3, 1}, {1, 0, 0, 4, 5, 0});
  // Keys of zero weigh the values of a sequence evenly.
  Microsoft("PackedMultiHeadAttention")
      .Attr("num_heads", 1)
      .Input(tokens)
      .Input<float>({3, 1}, {0, 0, 0})
      .Input(tokens)
      .NoInput()
      .Input(offsets)
      .Input<int32_t>({0, 1, 3})
      .Expect<float>({3, 1}, {1, 4.5, 4.5});
}

TEST(MicrosoftStates, SequencesOfARaggedBatchStayApart) {
  Microsoft("VarlenCausalConvWithState")
      .Input(Counting({3, 1}))
      .Input<float>({1, 1, 2}, {10, 1})
      .Input<int32_t>({0, 2, 3})
      .NoInput()
      .Input<float>({2, 1, 1}, {7, 8})
      .ExpectAll({Floats({3, 1}, {71, 12, 83}), Floats({2, 1, 1}, {2, 3})});
  // With keys of 1 and a beta of 1/2, each token takes the state half way to its value.
  Microsoft("GatedDeltaNet")
      .Attr("update_rule", "delta")
      .Input(Counting({3, 1, 1}))
      .Input<float>({3, 1, 1}, {1, 1, 1})
      .Input<float>({3, 1, 1}, {8, 0, 6})
      .Input<int32_t>({0, 2, 3})
      .NoInput()
      .Input<float>({3, 1}, {0.5, 0.5, 0.5})
      .ExpectAll({Floats({3, 1, 1}, {4, 4, 9}), Floats({2, 1, 1, 1}, {2, 3})});
}

TEST(MicrosoftStates, HashesMixEachTokenWithTheOneBefore) {
  // 2 * 3 ^ 1 * 5 = 3, and 7 * 3 ^ 2 * 5 = 31.
  Microsoft("NGramHashMapping")
      .Attr("max_ngram_size", 2)
      .Attr("n_head_per_ngram", 1)
      .Attr("pad_id", 1)
      .Input<int32_t>({1, 2}, {2, 7})
      .Input<int32_t>({3, 5})
      .Input<int32_t>({11})
      .ExpectAll({Int32s({1, 2, 1}, {3, 9}), Int32s({1, 1}, {7})});
}

TEST(MatMulBnb4, ReadsTheHighBitsFirst) {
  // FP4's codes 3, 5, 7 and 11 are 1, 1/2, 1/4 and -1.
  Microsoft("MatMulBnb4")
      .Attr("N", 2)
      .Attr("K", 2)
      .Attr("block_size", 16)
      .Attr("quant_type", 0)
      .Input<float>({1, 2}, {1, 10})
      .Input<uint8_t>({0x35, 0x7B})
      .Input<float>({4})
      .Expect<float>({1, 2}, {24, -39});
}

TEST(MatMulBnb4, MultipliesByItsCodesAsTheyLie) {
  ForEachSeed(24, [](Dice& dice) {
    const int64_t block_size = dice.Pick({16, 32, 64});
    const int64_t depth = block_size * dice.Between(1, 5);
    const int64_t columns = dice.Between(2, 90);
    const bool transposed = dice.OneIn(2);
    Tensor codes(DType::kUint8, {columns * depth / 2});
    for (uint8_t& pair : codes.values<uint8_t>()) pair = static_cast<uint8_t>(dice.Between(0, 255));
    GraphCase graph;
    const ValueId data = graph.Input(dice.Floats({dice.Pick({1, 8, 9, 25}), transposed ? depth : columns}));
    const ValueId scales = graph.Constant(dice.Floats({columns * depth / block_size}));
    graph.Output(graph.Add("com.microsoft:MatMulBnb4", {data, graph.Constant(codes), scales},
                           {{"N", columns},
                            {"K", depth},
                            {"block_size", block_size},
                            {"quant_type", dice.Between(0, 1)},
                            {"transB", transposed ? 1 : 0}}));
    ExpectKernel(graph, "matmul uint4 weights_only");
    ExpectNear(graph, 2e-5);
    graph.ExpectSameOnAnyThreads();
  });
}

}  // namespace
}  // namespace ortlite::testing
