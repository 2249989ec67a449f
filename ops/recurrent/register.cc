#include "ops/recurrent/layer.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

template <Cell kCell>
OpPointer ParseLayer(NodeDef& node) {
  return std::make_shared<RecurrentLayerOp>(node, kCell);
}

}  // namespace

void RegisterRecurrentOps(Registry& registry) {
  registry.Add({"GRU", 1, {3, 6}, {0, 2}, kFloatTypes, ParseLayer<Cell::kGru>});
  registry.Add({"LSTM", 1, {3, 8}, {0, 3}, kFloatTypes, ParseLayer<Cell::kLstm>});
  registry.Add({"RNN", 1, {3, 6}, {0, 2}, kFloatTypes, ParseLayer<Cell::kRnn>});
}

}  // namespace ortlite
