#include "ops/search/subgraphs.h"

#include <algorithm>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "core/graph/builder.h"
#include "ops/transformer/cross_attention.h"

namespace ortlite::search {
namespace {

class NextTokenScoresOp final : public CompositeOp {
 public:
  explicit NextTokenScoresOp(const Options& options)
      : vocabulary_(options.vocabulary), normalizes_(options.has_beams()) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire& logits = inputs[0];
    const Shape& shape = logits.shape();
    if (!kFloatTypes.Has(logits.dtype()) || logits.rank() != 3 || shape[1] == 0 || shape[2] < 2) {
      Invalid("the logits are {}, but must be floats [rows,tokens,vocabulary] with a token and two words",
              ToString(TypeOf(logits.tensor())));
    }
    const int64_t vocabulary = vocabulary_ > 0 ? vocabulary_ : shape[2];
    if (vocabulary < 2 || vocabulary > shape[2])
      Invalid("vocab_size is {}, but must lie between 2 and the {} logits of a token", vocabulary, shape[2]);
    if (!std::in_range<Token>(vocabulary)) Invalid("a vocabulary of {} has tokens that are no int32", vocabulary);
    const Wire last = builder.Slice(builder.Slice(logits, 1, shape[1] - 1, shape[1]), 2, 0, vocabulary);
    const Wire scores = builder.Cast(builder.Reshape(last, {shape[0], vocabulary}), DType::kFloat32);
    return {normalizes_ ? builder.Add("LogSoftmax", {scores}, {{"axis", 1}}) : scores};
  }

 private:
  int64_t vocabulary_;
  bool normalizes_;
};

}  // namespace

void AppendNextTokenScores(const Options& options, Graph& graph) {
  const ValueId logits = std::exchange(graph.outputs[0], graph.AddValue(""));
  graph.nodes.push_back({.name = graph.values[logits].name,
                         .op_type = "NextTokenScores",
                         .op = std::make_shared<NextTokenScoresOp>(options),
                         .inputs = {logits},
                         .outputs = {graph.outputs[0]}});
}

bool ShareCrossCaches(const DecoderSignature& decoder, Graph& graph) {
  std::vector<bool> is_cross(graph.values.size());
  for (const ValueId input :
       std::span(graph.inputs).subspan(decoder.first_cache + decoder.self_caches, decoder.cross_caches))
    is_cross[input] = true;
  const auto cross = [&](ValueId value) { return value != kNoValue && is_cross[value]; };
  if (std::ranges::any_of(graph.outputs, cross)) return false;

  std::vector<std::pair<Node*, OpPointer>> replacements;
  for (Node& node : graph.nodes) {
    const auto reads = std::ranges::count_if(node.inputs, cross);
    if (reads == 0) continue;
    const auto* attention = dynamic_cast<const CrossAttention*>(node.op.get());
    if (attention == nullptr || reads != 2 || node.inputs.size() < 3 || !cross(node.inputs[1]) ||
        !cross(node.inputs[2]))
      return false;
    OpPointer sharing = attention->WithSharedKeys();
    if (sharing == nullptr) return false;
    replacements.emplace_back(&node, std::move(sharing));
  }
  for (auto& [node, op] : replacements) node->op = std::move(op);
  return true;
}

}  // namespace ortlite::search
