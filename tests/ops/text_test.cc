#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "tests/harness/dice.h"
#include "tests/harness/graph_case.h"

namespace ortlite::testing {
namespace {

using Words = std::vector<std::string>;

Tensor Text(Shape shape, const Words& words) { return Tensor::From<std::string>(std::move(shape), words); }

TEST(StringConcat, Broadcasts) {
  OpCase("StringConcat")
      .Input(Text({2, 1}, {"a", ""}))
      .Input(Text({2}, {"x", "y"}))
      .Expect(Text({2, 2}, {"ax", "ay", "x", "y"}));
}

TEST(StringSplit, StopsAfterMaxsplit) {
  OpCase("StringSplit")
      .Attr("maxsplit", 1)
      .Input(Text({3}, {" a\t b  c ", " ", "d"}))
      .ExpectAll({Text({3, 2}, {"a", "b  c", "", "", "d", ""}), IntsTensor({2, 0, 1})});
  OpCase("StringSplit")
      .Attr("maxsplit", 2)
      .Attr("delimiter", "::")
      .Input(Text({1}, {"::a::b::"}))
      .ExpectAll({Text({1, 3}, {"", "a", "b::"}), IntsTensor({3})});
}

TEST(StringNormalizer, KnowsLettersBeyondAscii) {
  OpCase("StringNormalizer")
      .Attr("case_change_action", "UPPER")
      .Attr("stopwords", Words{"École"})
      .Input(Text({1, 3}, {"éCOLE", "привет €", "𐐨"}))
      .Expect(Text({1, 2}, {"ПРИВЕТ €", "𐐀"}));
  OpCase("StringNormalizer")
      .Attr("case_change_action", "LOWER")
      .Attr("locale", "tr_TR")
      .Input(Text({1}, {"Iİ"}))
      .Expect(Text({1}, {"ıi"}));
}

TEST(StringNormalizer, NamesWhatIsWrong) {
  for (const char* damaged : {"a\xC3", "\x80", "\xC0\x80", "\xE2(\xA1", "\xFF"}) {
    OpCase("StringNormalizer").Attr("case_change_action", "LOWER").Input(Text({1}, {damaged})).ExpectError("UTF-8");
  }
  OpCase("StringNormalizer").Input(Text({2, 1}, {"a", "b"})).ExpectError("[2,1]");
}

// The pool is a, b, "a a" and "a b".
OpCase Vectorizer(const std::string& mode, const Ints& starts = {0, 2}, const Ints& columns = {3, 2, 1, 0}) {
  return OpCase("TfIdfVectorizer")
      .Attr("mode", mode)
      .Attr("min_gram_length", 1)
      .Attr("max_gram_length", 2)
      .Attr("max_skip_count", 1)
      .Attr("pool_strings", Words{"a", "b", "a", "a", "a", "b"})
      .Attr("ngram_counts", starts)
      .Attr("ngram_indexes", columns);
}

TEST(TfIdfVectorizer, WeighsEachGramOfThePool) {
  const Tensor tokens = Text({5}, {"a", "a", "b", "c", "a"});
  const std::vector<float> weights = {1, 10, 100, 1000};
  Vectorizer("TF").Attr("weights", weights).Input(tokens).Expect<float>({2, 1, 1, 3});
  Vectorizer("IDF").Attr("weights", weights).Input(tokens).Expect<float>({1000, 100, 10, 1});
  Vectorizer("TFIDF").Attr("weights", weights).Input(tokens).Expect<float>({2000, 100, 10, 3});
  Vectorizer("TF").Input(Text({1, 0}, {})).Expect<float>({1, 4}, {0, 0, 0, 0});
}

TEST(TfIdfVectorizer, NamesWhatIsWrong) {
  const Tensor token = Text({1}, {"a"});
  Vectorizer("TF", {0, 9}).Input(token).ExpectError("[0, 9) of a pool of 6");
  Vectorizer("TF", {0, 2}, {0}).Input(token).ExpectError("1 ngram_indexes for 4");
  Vectorizer("TF", {0, 2}, {0, 1, 2, -3}).Input(token).ExpectError("holds -3");
  Vectorizer("TF").Input<int64_t>({1}).ExpectError("int64");
}

// Marks and padding count like any token, also where they lie between the texts of a row.
TEST(Tokenizer, JoinsTheVectorizerThatCountsItsTokens) {
  ForEachSeed(40, [](Dice& dice) {
    Tensor texts(DType::kString,
                 dice.OneIn(2) ? Shape{dice.Pick({1, 5, 200})} : Shape{dice.Between(1, 3), dice.Between(0, 3)});
    const int64_t longest = dice.Pick({0, 2, 9});
    for (std::string& text : texts.values<std::string>()) {
      for (int64_t count = dice.Between(0, longest); count > 0; --count) text += dice.Pick({"a ", "b, ", "ab ", "."});
    }
    GraphCase graph;
    const ValueId tokens =
        graph.Add("com.microsoft:Tokenizer", {graph.Input(texts)},
                  {{"tokenexp", "[ab]+"}, {"mark", dice.Between(0, 1)}, {"mincharnum", 1}, {"pad_value", "#"}});
    const int axis = dice.Pick({1, 1, -1, 0});
    graph.Output(graph.Add("TfIdfVectorizer", {graph.Add("Flatten", {tokens}, {{"axis", axis}})},
                           {{"mode", "TF"},
                            {"min_gram_length", 1},
                            {"max_gram_length", 2},
                            {"max_skip_count", dice.Between(0, 2)},
                            {"pool_strings", Words{"a", "#", "\x02", "a", "b", "b", "#", "\x03", "\x02"}},
                            {"ngram_counts", Ints{0, 3}},
                            {"ngram_indexes", Ints{0, 1, 2, 3, 4, 5}}}));
    graph.ExpectSameAsReference(0);
    EXPECT_EQ(std::ranges::count(graph.Kernels(), "dynamic"), axis == 1 ? 0 : 1);
  });
}

TEST(Tokenizer, NamesWhatIsWrong) {
  const auto tokenizer = [](const char* pattern, int least) {
    return OpCase("Tokenizer", "com.microsoft")
        .Attr("tokenexp", pattern)
        .Attr("mark", 0)
        .Attr("mincharnum", least)
        .Attr("pad_value", "");
  };
  tokenizer("[a]+", 1).Input(Text({1}, {"a\xC3"})).ExpectError("UTF-8");
  tokenizer("[a]+", 1).Input(Text({1, 1, 1}, {"a"})).ExpectError("[1,1,1]");
  tokenizer("", 1).Input(Text({1}, {"a"})).ExpectError("separators or a tokenexp");
  tokenizer(".", 2).Input(Text({1}, {"a"})).ExpectError("mincharnum is 2");
}

}  // namespace
}  // namespace ortlite::testing
