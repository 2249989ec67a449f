#include <gtest/gtest.h>

#include <string>

#include "tests/harness/graph_case.h"
#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

using Strings = std::vector<std::string>;

template <typename T>
Tensor List(std::initializer_list<T> values) {
  return Tensor::From<T>({std::ssize(values)}, values);
}

OpCase Ml(const std::string& op_type) { return OpCase(op_type, "ai.onnx.ml"); }

TEST(ZipMap, SortsItsKeysAndKeepsTheLastOfEqualOnes) {
  const auto zip = [](const auto& labels, const char* name) { return Ml("ZipMap").Attr(name, labels); };
  zip(Strings{"a", "b"}, "classlabels_strings")
      .Input(Counting({2, 2}))
      .Expect(Value::MapSequence(List<std::string>({"a", "b"}), Counting({2, 2})));
  zip(Ints{7, 3, 7}, "classlabels_int64s")
      .Input(Counting({3}))
      .Expect(Value::MapSequence(List<int64_t>({3, 7}), Tensor::From<float>({1, 2}, {2, 3})));
  zip(Ints{1, 2}, "classlabels_int64s")
      .Input(Counting({0, 2}))
      .Expect(Value::MapSequence(List<int64_t>({1, 2}), Counting({0, 2})));
  zip(Ints{1, 2}, "classlabels_int64s").Input(Counting({2, 3})).ExpectError("2 labels, but the input has the shape");
  Ml("ZipMap").Input(Counting({2})).ExpectError("is missing or empty");
}

TEST(DictVectorizer, PassesOverUnknownKeys) {
  const Value map = Value::Map(List<std::string>({"c", "unknown", "a"}), List<float>({8, 1, 4}));
  Ml("DictVectorizer")
      .Attr("string_vocabulary", Strings{"a", "c", "b", "a"})
      .Input(map)
      .Expect<float>({1, 4}, {4, 8, 0, 4});
  Ml("DictVectorizer")
      .Attr("int64_vocabulary", Ints{5, -1})
      .Input(Value::Map(List<int64_t>({-1}), List<std::string>({"x"})))
      .Expect<std::string>({1, 2}, {"", "x"});
  Ml("DictVectorizer").Attr("int64_vocabulary", Ints{5}).Input(map).ExpectError("keys are string");
  Ml("DictVectorizer").Attr("int64_vocabulary", Ints{5}).Input(Counting({1})).ExpectError("must be a map");
}

TEST(CastMap, OrdersByKey) {
  const Value numbers = Value::Map(List<int64_t>({3, 0}), List<float>({-2.5, 1}));
  const Value texts = Value::Map(List<int64_t>({3, 0}), List<std::string>({" -2.5", "+1"}));
  for (const Value& map : {numbers, texts}) {
    Ml("CastMap").Input(map).Expect<float>({1, 2}, {1, -2.5});
    OpCase sparse = Ml("CastMap").Attr("cast_to", "TO_INT64").Attr("map_form", "SPARSE").Input(map);
    sparse.ExpectError("the key 3 is outside");
    sparse.Attr("max_map", 5).Expect<int64_t>({1, 5}, {1, 0, 0, -2, 0});
  }
  Ml("CastMap").Attr("cast_to", "TO_STRING").Input(numbers).Expect<std::string>({1, 2}, {"1.000000", "-2.500000"});
  Ml("CastMap").Input(Value::Map(List<int64_t>({0}), List<std::string>({"x"}))).ExpectError("\"x\" is no float32");
}

TEST(Maps, PassThroughBranches) {
  const Value map = Value::Map(List<int64_t>({1}), List<float>({2}));
  GraphCase branch;
  branch.Output(branch.Add("Identity", {branch.Input()}));
  GraphCase graph;
  const ValueId fed = graph.Input(map);
  const ValueId chosen = graph.AddWithSubgraphs("If", 1, {graph.Input(Tensor::From<bool>({}, {true}))},
                                                {{"then_branch", branch}, {"else_branch", branch}}, {fed})[0];
  graph.Output(chosen).Output(graph.Add("ai.onnx.ml:CastMap", {chosen}));
  graph.Expect({map, Tensor::From<float>({1, 1}, {2})});
}

}  // namespace
}  // namespace ortlite::testing
