#include "runtime/passes/half_rounding.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "ops/math/elementwise.h"
#include "ops/math/matmul.h"
#include "ops/math/reduce.h"
#include "ops/math/softmax.h"
#include "ops/nn/conv.h"
#include "ops/nn/pool.h"
#include "ops/tensor/cast.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/pad.h"

namespace ortlite {
namespace {

// Whether the results of a node are new numbers, or elements of its inputs but for their sign, or may be either.
enum class Origin : uint8_t { kComputed, kSelected, kEither };

Origin OriginOf(const TypedNode& node) {
  using enum Function;
  const auto selected = [](bool selects) { return selects ? Origin::kSelected : Origin::kComputed; };
  if (const auto* op = node.As<ElementwiseOp>())
    return selected(std::ranges::count(std::array{kAbs, kNeg, kRelu, kMax, kMin, kWhere}, op->function()) > 0);
  if (const auto* op = node.As<ReduceOp>())
    return selected(op->reduction() == Reduction::kMax || op->reduction() == Reduction::kMin);
  if (const auto* op = node.As<PoolOp>()) return selected(op->pooling() == Pooling::kMax);
  if (node.As<ViewOp>() != nullptr || node.As<ConcatOp>() != nullptr || node.As<PadOp>() != nullptr)
    return Origin::kSelected;
  const bool sums = node.As<MatMulOp>() != nullptr || node.As<ConvOp>() != nullptr ||
                    node.As<ConvTransposeOp>() != nullptr || node.As<SoftmaxOp>() != nullptr;
  return sums ? Origin::kComputed : Origin::kEither;
}

// Who sees the elements of a twin, directly or through selections.
enum class Audience : uint8_t { kWideOnly, kNarrowOnly, kBoth };

struct Use {
  int readers = 0;  // That are alive.
  Audience audience = Audience::kWideOnly;
  ValueId narrow = kNoValue;   // Of a twin.
  ValueId rounded = kNoValue;  // What its readers take instead.
};

// Returns the twins to round. Each is rounded where it is computed, which for a cache is in the new token alone.
std::vector<bool> FindSharedTwins(const TypedGraph& graph, std::vector<Use>& uses) {
  std::vector<bool> shared(uses.size(), false);
  for (const ValueId output : graph.outputs) ++uses[output].readers;
  for (const TypedNode* node : std::views::reverse(graph.nodes)) {
    if (std::ranges::none_of(node->outputs, [&](ValueId output) { return uses[output].readers > 0; })) continue;
    const Origin origin = OriginOf(*node);
    Audience passed = Audience::kWideOnly;
    for (const ValueId output : node->outputs) {
      Use& use = uses[output];
      if (use.narrow == kNoValue) continue;
      if (uses[use.narrow].readers > 0) use.audience = std::max(use.audience, Audience::kNarrowOnly);
      if (use.audience == Audience::kNarrowOnly && use.readers > 1) use.audience = Audience::kBoth;
      if (origin != Origin::kComputed) passed = std::max(passed, use.audience);
      shared[output] = origin != Origin::kSelected && use.audience == Audience::kBoth;
    }
    for (const ValueId input : node->inputs) {
      if (input == kNoValue) continue;
      ++uses[input].readers;
      uses[input].audience = std::max(uses[input].audience, passed);
    }
  }
  return shared;
}

}  // namespace

void RoundSharedTwins(TypedGraph& graph, const std::unordered_map<ValueId, ValueId>& twins) {
  if (twins.empty()) return;
  std::vector<Use> uses(graph.value_count());
  for (const auto& [narrow, twin] : twins) uses[twin].narrow = narrow;
  const std::vector<bool> shared = FindSharedTwins(graph, uses);
  const auto follow = [&](std::span<ValueId> values) {
    for (ValueId& value : values) {
      if (value != kNoValue && uses[value].rounded != kNoValue) value = uses[value].rounded;
    }
  };
  const OpPointer* widen = graph.Keep(std::make_shared<CastOp>(DType::kFloat32));
  for (TypedNode* node : std::exchange(graph.nodes, {})) {
    follow(node->inputs);
    graph.nodes.push_back(node);
    // The Cast that narrows a twin comes before all its other readers.
    const auto found = twins.find(node->outputs[0]);
    if (found == twins.end() || !shared[found->second]) continue;
    const ValueId rounded = uses[found->second].rounded = graph.AddComputed(graph.TypeOf(found->second));
    graph.nodes.push_back(graph.Keep(
        TypedNode{widen, node->source, graph.Copy(std::array{found->first}), graph.Copy(std::array{rounded})}));
  }
  follow(graph.outputs);
}

}  // namespace ortlite
