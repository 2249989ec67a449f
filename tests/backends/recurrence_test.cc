#include "tests/backends/random_operands.h"

namespace ortlite::testing {
namespace {

// Threads take directions, then groups of sequences, and then slices of the units.
TEST(CpuRecurrence, AnyShareOfAStepGivesTheSameBits) {
  ForEachSeed(12, [](Dice& dice) {
    const int64_t gates = dice.Pick({1, 3, 3, 4});
    const int64_t directions = dice.Between(1, 2);
    const int64_t hidden = dice.Pick({40, 256, 267});
    const int64_t batch = dice.Pick({1, 1, 1, 3, 25});
    constexpr int64_t kSteps = 4;
    Tensor lengths(DType::kInt32, {batch});
    for (int32_t& length : lengths.values<int32_t>()) length = static_cast<int32_t>(dice.Between(0, kSteps));
    lengths.values<int32_t>()[0] = kSteps;
    GraphCase graph;
    const auto state = [&] { return graph.Input(dice.Floats({directions, batch, hidden})); };
    std::vector<ValueId> inputs = {graph.Input(dice.Floats({kSteps, batch, 5})),
                                   graph.Parameter(dice.Floats({directions, gates * hidden, 5})),
                                   graph.Parameter(dice.Floats({directions, gates * hidden, hidden}, 0.05F)),
                                   graph.Parameter(dice.Floats({directions, 2 * gates * hidden})),
                                   graph.Input(lengths),
                                   state()};
    Attributes attributes = {{"direction", directions == 2 ? "bidirectional" : dice.Pick({"forward", "reverse"})}};
    if (dice.OneIn(3)) attributes.emplace_back("clip", 0.8);
    if (gates == 3) attributes.emplace_back("linear_before_reset", dice.Between(0, 1));
    if (gates == 4) {
      attributes.emplace_back("input_forget", dice.Between(0, 1));
      inputs.push_back(state());
      if (dice.OneIn(2)) inputs.push_back(graph.Parameter(dice.Floats({directions, 3 * hidden})));
    }
    const char* cell = gates == 1 ? "RNN" : gates == 3 ? "GRU" : "LSTM";
    for (const ValueId output : graph.AddMany(cell, gates == 4 ? 3 : 2, inputs, attributes)) graph.Output(output);
    ExpectNear(graph);
    graph.ExpectSameOnAnyThreads();
  });
}

}  // namespace
}  // namespace ortlite::testing
