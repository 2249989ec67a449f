#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

Tensor Zeros(Shape shape) { return {DType::kFloat32, std::move(shape)}; }

// Two queries over the values 1, 2, 3. All scores are equal, so each result is the mean of the values in sight.
OpCase MeanOfVisible() {
  return OpCase("Attention").Input(Zeros({1, 1, 2, 1})).Input(Zeros({1, 1, 3, 1})).Input(Counting({1, 1, 3, 1}));
}

TEST(Attention, CombinesMasks) {
  MeanOfVisible().Opsets({23, 24}).Attr("is_causal", 1).Expect<float>({1, 1, 2, 1}, {1, 1.5F});
  MeanOfVisible().Input<bool>({true, false, true}).Attr("is_causal", 1).Expect<float>({1, 1, 2, 1}, {1, 1});
  MeanOfVisible().Input<float>({0, 0, std::log(2.0F)}).Expect<float>({1, 1, 2, 1}, {2.25F, 2.25F});
  MeanOfVisible().NoInput().NoInput().NoInput().Input<int64_t>({2}).Expect<float>({1, 1, 2, 1}, {1.5F, 1.5F});
}

TEST(Attention, PutsCausalQueriesAtTheEndOfAnOuterCache) {
  MeanOfVisible()
      .Attr("is_causal", 1)
      .NoInput()
      .NoInput()
      .NoInput()
      .Input<int64_t>({3})
      .Expect<float>({1, 1, 2, 1}, {1.5F, 2});
  MeanOfVisible()
      .Attr("is_causal", 1)
      .NoInput()
      .NoInput()
      .NoInput()
      .Input<int64_t>({1})
      .Expect<float>({1, 1, 2, 1}, {0, 1});
}

TEST(Attention, HidesKeysBeyondAShortMask) {
  MeanOfVisible().Input<int32_t>({0, 0}).Expect<float>({1, 1, 2, 1}, {1.5F, 1.5F});
  MeanOfVisible().Opsets({23}).Input<bool>({true}).Expect<float>({1, 1, 2, 1}, {2, 2});
}

TEST(Attention, GivesZerosWhereEveryKeyIsMasked) {
  MeanOfVisible().Input<bool>({2, 3}, {false, false, false, false, true, true}).Expect<float>({1, 1, 2, 1}, {0, 2.5F});
}

TEST(Attention, IgnoresWhatLiesOutsideItsBounds) {
  const auto with = [](std::initializer_list<float> keys, std::initializer_list<float> values) {
    return OpCase("Attention")
        .Input(Zeros({1, 1, 2, 1}))
        .Input<float>({1, 1, 3, 1}, keys)
        .Input<float>({1, 1, 3, 1}, values);
  };
  const float nan = std::nanf("");
  with({0, nan, 0}, {1, 2, 3}).Attr("is_causal", 1).Expect<float>({1, 1, 2, 1}, {1, nan});
  with({0, 0, 0}, {1, nan, 3}).Attr("is_causal", 1).Expect<float>({1, 1, 2, 1}, {1, nan});
  with({nan, 0, 0}, {nan, 2, 3}).Attr("left_window_size", 0).Expect<float>({1, 1, 2, 1}, {nan, 2.5F});
  with({0, 0, nan}, {1, 2, nan})
      .NoInput()
      .NoInput()
      .NoInput()
      .Input<int64_t>({2})
      .Expect<float>({1, 1, 2, 1}, {1.5F, 1.5F});
  // A mask is no bound.
  with({0, 0, nan}, {1, 2, 3}).Input<bool>({true, true, false}).Expect<float>({1, 1, 2, 1}, {nan, nan});
}

TEST(Attention, RefusesLengthsThatDoNotFit) {
  const auto with = [](int64_t length) {
    return MeanOfVisible().Attr("is_causal", 1).NoInput().NoInput().NoInput().Input<int64_t>({length});
  };
  with(0).Expect<float>({1, 1, 2, 1}, {0, 0});
  for (const int64_t length : {int64_t{-1}, int64_t{4}, INT64_MIN, INT64_MAX}) {
    with(length).ExpectError("nonpad_kv_seqlen holds " + std::to_string(length));
    with(length).ExpectError("out of range", 4);  // With its scores, in simpler operators.
  }
}

TEST(Attention, GivesZerosWithoutAnyKeys) {
  OpCase("Attention")
      .Input(Zeros({1, 1, 2, 1}))
      .Input(Zeros({1, 1, 0, 1}))
      .Input(Zeros({1, 1, 0, 1}))
      .Attr("is_causal", 1)
      .Expect(Zeros({1, 1, 2, 1}));
}

TEST(Attention, SharesKeysAmongConsecutiveHeads) {
  OpCase("Attention")
      .Attr("q_num_heads", 4)
      .Attr("kv_num_heads", 2)
      .Input(Zeros({1, 1, 4}))
      .Input(Zeros({1, 2, 2}))
      .Input(Counting({1, 2, 2}))
      .Input<bool>({4, 1, 2}, {true, false, false, true, true, false, true, true})
      .Expect<float>({1, 1, 4}, {1, 3, 2, 3});
}

TEST(Attention, NamesWhatIsWrong) {
  MeanOfVisible().Input(Zeros({3, 3})).ExpectError("attn_mask [3,3] does not broadcast");
  MeanOfVisible().NoInput().Input(Zeros({1, 1, 1, 1})).ExpectError("must come together");
  MeanOfVisible().Attr("qk_matmul_output_mode", 4).ExpectError("not 4");
  OpCase("Attention")
      .Input(Zeros({1, 1, 4}))
      .Input(Zeros({1, 1, 4}))
      .Input(Zeros({1, 1, 4}))
      .ExpectError("q_num_heads");
  OpCase("Attention")
      .Input(Zeros({1, 3, 1, 1}))
      .Input(Zeros({1, 2, 1, 1}))
      .Input(Zeros({1, 2, 1, 1}))
      .ExpectError("3 query heads cannot share 2");
}

TEST(RotaryEmbedding, TurnsPairsAndKeepsTheRest) {
  // Position 1 is a quarter turn, which takes (x, y) to (-y, x).
  const auto at = [](int64_t position) {
    return OpCase("RotaryEmbedding")
        .Attr("rotary_embedding_dim", 4)
        .Input(Counting({1, 1, 1, 5}))
        .Input<float>({2, 2}, {1, 1, 0, 0})
        .Input<float>({2, 2}, {0, 0, 1, 1})
        .Input<int64_t>({1, 1}, {position});
  };
  at(1).Expect<float>({1, 1, 1, 5}, {-3, -4, 1, 2, 5});
  at(1).Attr("interleaved", 1).Expect<float>({1, 1, 1, 5}, {-2, 1, -4, 3, 5});
  at(77).ExpectError("77");
}

TEST(LinearAttention, KeepsTheTypeOfItsState) {
  // The state 8 recalls 16 for the key 2, so it gains 2 * 0.5 * (20 - 16).
  const auto half = [](double value) { return Numbers(DType::kFloat16, {1, 1, 1}, {value}); };
  const auto layer = [&] {
    return OpCase("LinearAttention")
        .Attr("q_num_heads", 1)
        .Attr("kv_num_heads", 1)
        .Input(half(3))
        .Input(half(2))
        .Input(half(20))
        .Input<float>({1, 1, 1, 1}, {8})
        .NoInput()
        .Input(half(0.5));
  };
  layer().Attr("update_rule", "delta").ExpectAll({half(36), Tensor::From<float>({1, 1, 1, 1}, {12})});
  layer().ExpectError("needs the input decay", 2);
}

TEST(CausalConvWithState, CarriesTheLastInputs) {
  const auto layer = [](int64_t length) {
    return OpCase("CausalConvWithState")
        .Input(Counting({1, 1, length}))
        .Input<float>({1, 1, 3}, {100, 10, 1})
        .NoInput();
  };
  layer(1)
      .Input<float>({1, 1, 2}, {7, 8})
      .ExpectAll({Tensor::From<float>({1, 1, 1}, {781}), Tensor::From<float>({1, 1, 2}, {8, 1})});
  layer(0).ExpectAll({Zeros({1, 1, 0}), Zeros({1, 1, 2})});
  layer(1).Input(Zeros({1, 1, 3})).ExpectError("past_state must have the shape [1,1,2]", 2);
}

// Results of com.microsoft operators are compared with onnxruntime's in tests/python/test_microsoft.py.
TEST(Microsoft, RefusesOptionsByName) {
  const auto grouped = [](int32_t last) {
    return OpCase("GroupQueryAttention", "com.microsoft")
        .Attr("num_heads", 1)
        .Attr("kv_num_heads", 1)
        .Input(Zeros({1, 1, 3}))
        .NoInput()
        .NoInput()
        .Input(Zeros({1, 1, 1, 1}))
        .Input(Zeros({1, 1, 1, 1}))
        .Input<int32_t>({last})
        .Input<int32_t>({2});
  };
  grouped(1).Attr("sliding_window_cache", 1).ExpectError("sliding_window_cache needs a local_window_size");
  grouped(1).Attr("sliding_window_cache", 1).Attr("local_window_size", 2).ExpectError("a sliding cache of 1 cannot");
  grouped(1).Attr("k_quant_type", "PER_TENSOR").ExpectError("k_quant_type needs the input k_scale");
  grouped(1).Attr("kv_cache_bit_width", 8).ExpectError("kv_cache_bit_width needs k_quant_type");
  grouped(2).ExpectError("seqlens_k holds 2");
  grouped(-1).ExpectError("seqlens_k holds -1");
  OpCase("FusedGemm", "com.microsoft")
      .Attr("activation", "Exp")
      .Input(Zeros({1, 1}))
      .Input(Zeros({1, 1}))
      .ExpectError("\"Exp\"");
}

}  // namespace
}  // namespace ortlite::testing
