#include <gtest/gtest.h>

#include <cmath>
#include <string>
#include <vector>

#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

using Names = std::vector<std::string>;
using Floats = std::vector<float>;

Tensor Float(Shape shape, const std::vector<double>& values) {
  return Numbers(DType::kFloat32, std::move(shape), values);
}

// A layer of one unit whose activations are all the identity, so that results can be worked out by hand.
OpCase Linear(const std::string& op_type, int activations) {
  return OpCase(op_type).Attr("hidden_size", 1).Attr("activations", Names(activations, "Affine"));
}

TEST(Rnn, AddsBothBiasesAtEveryOpsetAndType) {
  for (const DType dtype : {DType::kFloat16, DType::kBfloat16, DType::kFloat32, DType::kFloat64}) {
    // h = 2x + 3h + 1 + 4, from h = 1.
    Linear("RNN", 1)
        .Opsets({1, 7, 14, 22})
        .Input(Counting({2, 1, 1}, dtype))
        .Input(Numbers(dtype, {1, 1, 1}, {2}))
        .Input(Numbers(dtype, {1, 1, 1}, {3}))
        .Input(Numbers(dtype, {1, 2}, {1, 4}))
        .NoInput()
        .Input(Numbers(dtype, {1, 1, 1}, {1}))
        .ExpectAll({Numbers(dtype, {2, 1, 1, 1}, {10, 39}), Numbers(dtype, {1, 1, 1}, {39})});
  }
}

TEST(Rnn, RunsBackwardFromTheEndOfEachSequence) {
  // Running sums of the sequences 1 2 3, 4 5 and nothing, with the batch first.
  Linear("RNN", 2)
      .Attr("direction", "bidirectional")
      .Attr("layout", 1)
      .Input(Counting({3, 3, 1}))
      .Input(Float({2, 1, 1}, {1, 1}))
      .Input(Float({2, 1, 1}, {1, 1}))
      .NoInput()
      .Input<int32_t>({3, 2, 0})
      .ExpectAll({Float({3, 3, 2, 1}, {1, 6, 3, 5, 6, 3, 4, 9, 9, 5, 0, 0, 0, 0, 0, 0, 0, 0}),
                  Float({3, 2, 1}, {6, 6, 9, 9, 0, 0})});
}

TEST(Rnn, GivesParametersOnlyToActivationsThatTakeThem) {
  OpCase("RNN")
      .Attr("direction", "bidirectional")
      .Attr("activations", Names{"relu", "LeakyRelu"})
      .Attr("activation_alpha", Floats{0.5F})
      .Attr("clip", 3.0)
      .Input(Float({2, 1, 1}, {-8, 8}))
      .Input(Float({2, 1, 1}, {1, 1}))
      .Input(Float({2, 1, 1}, {0, 0}))
      .Expect<float>({2, 2, 1, 1}, {0, -1.5F, 3, 3});
}

TEST(Rnn, AcceptsNoSteps) {
  OpCase("RNN")
      .Input(Float({0, 1, 1}, {}))
      .Input(Float({1, 1, 1}, {1}))
      .Input(Float({1, 1, 1}, {1}))
      .ExpectAll({Float({0, 1, 1, 1}, {}), Float({1, 1, 1}, {0})});
}

TEST(Gru, ResetsBeforeOrAfterTheLinearPart) {
  // z = 0.25, r = 0.5 and h = 2. The candidate is 1 + 3 * (r * h) + 4, or 1 + r * (3 * h + 4).
  for (const int linear_first : {0, 1}) {
    Linear("GRU", 2)
        .Opsets({3, 22})
        .Attr("linear_before_reset", linear_first)
        .Input(Float({1, 1, 1}, {1}))
        .Input(Float({1, 3, 1}, {0.25, 0.5, 1}))
        .Input(Float({1, 3, 1}, {0, 0, 3}))
        .Input(Float({1, 6}, {0, 0, 0, 0, 0, 4}))
        .NoInput()
        .Input(Float({1, 1, 1}, {2}))
        .Expect<float>({1, 1, 1, 1}, {linear_first == 0 ? 6.5F : 5});
  }
}

TEST(Lstm, HasPeepholesAndCoupledGates) {
  // From c = 2: i = 1 + 1c = 3, f = 3 + 0.5c = 4 or 1 - i, c = 2f + 4i, o = 2 + 0.25c, h = oc.
  for (const int coupled : {0, 1}) {
    const double cell = coupled == 0 ? 20 : 8;
    const double state = coupled == 0 ? 140 : 32;
    Linear("LSTM", 3)
        .Opsets({1, 22})
        .Attr("input_forget", coupled)
        .Input(Float({1, 1, 1}, {1}))
        .Input(Counting({1, 4, 1}))
        .Input(Counting({1, 4, 1}))
        .NoInput()
        .NoInput()
        .NoInput()
        .Input(Float({1, 1, 1}, {2}))
        .Input(Float({1, 3}, {1, 0.25, 0.5}))
        .ExpectAll({Float({1, 1, 1, 1}, {state}), Float({1, 1, 1}, {state}), Float({1, 1, 1}, {cell})});
  }
}

// Both directions of three steps, with biases. Small recurrent weights keep rounding errors from growing.
OpCase Seeded(const std::string& op_type, int64_t gates, int64_t batch, int64_t hidden) {
  Tensor recurrent = Random({2, gates * hidden, hidden}, 2);
  for (float& weight : recurrent.values<float>()) weight /= std::sqrt(static_cast<float>(hidden));
  return OpCase(op_type)
      .Attr("direction", "bidirectional")
      .Input(Random({3, batch, 5}))
      .Input(Random({2, gates * hidden, 5}, 1))
      .Input(recurrent)
      .Input(Random({2, 2 * gates * hidden}, 3));
}

TEST(Recurrence, MatchesTheReferenceAtAnyWidth) {
  for (const int64_t hidden : {1, 16, 37, 70}) {
    SCOPED_TRACE(hidden);
    const auto ragged = [&](const std::string& op_type, int64_t gates) {
      return Seeded(op_type, gates, 7, hidden).Input<int32_t>({3, 1, 0, 2, 3, 3, 1}).Input(Random({2, 7, hidden}, 4));
    };
    ragged("RNN", 1).ExpectSameAsReference(2);
    ragged("GRU", 3).Attr("clip", 0.8).ExpectSameAsReference(2);
    ragged("GRU", 3).Attr("linear_before_reset", 1).ExpectSameAsReference(2);
    ragged("LSTM", 4).Input(Random({2, 7, hidden}, 5)).Input(Random({2, 3 * hidden}, 6)).ExpectSameAsReference(3);
    Seeded("LSTM", 4, 1, hidden)
        .Attr("activations", Names{"HardSigmoid", "Elu", "Softsign", "Sigmoid", "Softplus", "Relu"})
        .ExpectSameAsReference(3);
  }
  // Deep enough that a product takes several passes.
  Seeded("RNN", 1, 2, 800).ExpectSameAsReference(2);
}

TEST(Lstm, NamesWhatIsWrong) {
  const auto layer = [] {
    return OpCase("LSTM").Input(Random({2, 1, 3})).Input(Random({1, 8, 3})).Input(Random({1, 8, 2}));
  };
  layer().Attr("hidden_size", 3).ExpectError("hidden_size is 3");
  layer().Attr("direction", "bidirectional").ExpectError("W must have the shape [2,8,3]");
  layer().Attr("activations", Names{"Tanh"}).ExpectError("must list 3 functions");
  layer().Attr("activations", Names{"Tanh", "Tanh", "Mish"}).ExpectError("Mish");
  layer().Attr("clip", -1.0).ExpectError("clip must be positive");
  layer().Input(Random({1, 8})).ExpectError("B must have the shape [1,16]");
  layer().NoInput().Input<int32_t>({3}).ExpectError("sequence_lens holds 3");
  layer().NoInput().Input<int32_t>({-1}).ExpectError("sequence_lens holds -1");
}

}  // namespace
}  // namespace ortlite::testing
