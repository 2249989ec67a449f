#include "tests/backends/random_operands.h"

namespace ortlite::testing {
namespace {

TEST(CpuLinearAttention, EveryRuleAndSharingOfHeads) {
  ForEachSeed(60, [](Dice& dice) {
    const int64_t batch = dice.Between(1, 2);
    const int64_t steps = dice.Between(1, 6);
    const int64_t key_size = dice.Between(1, 12);
    const int64_t value_size = dice.Pick({1, 7, 16, 64, 83});
    const int64_t key_heads = dice.Between(1, 2);
    const int64_t heads = key_heads * dice.Pick({1, 1, 3});
    const int64_t query_heads = heads == key_heads ? key_heads * dice.Between(1, 3) : key_heads;
    const bool decays = dice.OneIn(2);
    const bool corrects = dice.OneIn(2);
    GraphCase graph;
    const auto tokens = [&](int64_t width) { return Shuffled(graph, dice.Floats({batch, steps, width}, 0.3F), dice); };
    std::vector<ValueId> inputs = {tokens(query_heads * key_size), tokens(key_heads * key_size),
                                   tokens(heads * value_size)};
    inputs.push_back(dice.OneIn(3) ? kNoValue : graph.Input(dice.Floats({batch, heads, key_size, value_size})));
    inputs.push_back(decays ? tokens(dice.OneIn(2) ? heads : heads * key_size) : kNoValue);
    inputs.push_back(corrects ? tokens(dice.OneIn(2) ? heads : 1) : kNoValue);
    const char* rule = decays ? (corrects ? "gated_delta" : "gated") : (corrects ? "delta" : "linear");
    const Attributes attributes = {{"q_num_heads", query_heads},
                                   {"kv_num_heads", key_heads},
                                   {"v_num_heads", heads == key_heads ? 0 : heads},
                                   {"update_rule", rule}};
    for (const ValueId output : graph.AddMany("LinearAttention", 2, inputs, attributes)) graph.Output(output);
    ExpectKernel(graph, "linear_attention");
    ExpectNear(graph);
    graph.ExpectSameOnAnyThreads();
  });
}

}  // namespace
}  // namespace ortlite::testing
