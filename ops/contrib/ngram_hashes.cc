// NGramHashMapping, and VarlenNGramHashMapping for a ragged batch. For each token, and each n from 2 on,
//   mix = id[t] * multipliers[0] ^ id[t - 1] * multipliers[1] ^ ... ^ id[t - n + 1] * multipliers[n - 1]
// in the ids' own width. Each head of that n gives the mix modulo its vocabulary's size, plus its offset.
#include <algorithm>
#include <optional>

#include "core/system/interruption.h"
#include "core/system/scratch.h"
#include "core/tensor/convert.h"
#include "ops/contrib/ragged.h"
#include "ops/registry.h"
#include "ops/require_shape.h"

namespace ortlite {
namespace {

// Outputs: the hashes and the last ids of each sequence. If ragged, also their segments, and the last ids as they were
// after each captured token.
class NgramHashesOp final : public TensorOp {
 public:
  explicit NgramHashesOp(NodeDef& node)
      : ragged_(node.op_type != "NGramHashMapping"),
        reach_(CheckedAdd(node.GetInt("max_ngram_size"), -1)),
        heads_(node.GetInt("n_head_per_ngram")),
        padding_(node.GetInt("pad_id")),
        capacity_(ragged_ ? CaptureCapacity(node, At(kCaptureCounts)) : 0),
        resets_(node.GetBool("reset_on_eos", false)) {
    if (reach_ < 1 || heads_ < 1)
      Invalid("max_ngram_size must be 2 or more and n_head_per_ngram positive, not {} and {}", reach_ + 1, heads_);
  }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const DType dtype = inputs[kIds].dtype();
    const Shape& tokens = inputs.Ranked(kIds, "input_ids", ragged_ ? 1 : 2).shape();
    const int64_t batch = ragged_ ? SequenceCount(inputs, kStarts, "cumulative_sequence_length") : tokens[0];
    const int64_t width = CheckedMultiply(reach_, heads_);
    inputs.RequireSameType(kIds, kStarts);
    inputs.RequireSameType(At(kPast), At(kSegments));
    if (inputs.Ranked(kMultipliers, "multipliers", 1).size() <= reach_)
      Invalid("there are {} multipliers, but max_ngram_size is {}", inputs[kMultipliers].size(), reach_ + 1);
    RequireShape(inputs, kSizes, "vocab_sizes", {width});
    RequireShape(inputs, At(kPast), "past_ids", {batch, reach_});
    RequireShape(inputs, At(kOffsets), "head_offsets", {width});
    RequireShape(inputs, At(kSegments), "segment_ids", tokens);
    RequireShape(inputs, At(kPastSegments), "past_segment_ids", {batch, reach_});
    ValidateCaptureCounts(inputs, At(kCaptureCounts), batch);
    Shape hashes = tokens;
    hashes.push_back(width);
    return {{dtype, hashes},
            {dtype, {batch, reach_}},
            {DType::kInt32, {batch, reach_}},
            {dtype, {batch, capacity_, reach_}}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const Ints sizes = Widen<int64_t>(inputs[kSizes]);
    if (std::ranges::min(sizes) < 1) Invalid("vocab_sizes {} must be positive", ToString(sizes));
    const bool has_end = inputs.has(At(kEnd));
    const int64_t filler = has_end ? inputs.Int(At(kEnd), "eos_token_id") : padding_;
    const std::vector<uint64_t> multipliers = Widen<uint64_t>(inputs[kMultipliers]);
    const auto offsets =
        inputs.has(At(kOffsets)) ? Widen<uint64_t>(inputs[At(kOffsets)]) : std::vector<uint64_t>(sizes.size());
    const Ints starts = ragged_ ? SequenceStarts(inputs[kStarts], inputs[kIds].size()) : Ints();
    const bool narrow = inputs[kIds].dtype() == DType::kInt32;
    std::vector<uint64_t> hashes(sizes.size());
    Narrow(ScratchVector<int64_t>(outputs[3].size(), padding_), outputs[3]);

    for (int64_t sequence = 0; sequence < outputs[1].shape()[0]; ++sequence) {
      const int64_t length = ragged_ ? starts[sequence + 1] - starts[sequence] : inputs[kIds].shape()[1];
      const int64_t first = ragged_ ? starts[sequence] : sequence * length;
      const Ints ids = History(inputs, At(kPast), kIds, sequence, first, length, filler);
      const Ints segments = History(inputs, At(kPastSegments), At(kSegments), sequence, first, length, std::nullopt);
      for (int64_t now = reach_; now < reach_ + length; ++now) {
        CountWork(std::ssize(hashes));
        uint64_t mix = static_cast<uint64_t>(ids[now]) * multipliers[0];
        bool cut = false;
        for (int64_t back = 1; back <= reach_; ++back) {
          cut = cut || segments[now - back] != segments[now] || (resets_ && has_end && ids[now - back] == filler);
          mix ^= static_cast<uint64_t>(cut ? filler : ids[now - back]) * multipliers[back];
          const int64_t number = narrow ? static_cast<int32_t>(mix) : static_cast<int64_t>(mix);
          for (int64_t head = (back - 1) * heads_; head < back * heads_; ++head)
            hashes[head] = FloorMod(number, sizes[head]) + offsets[head];
        }
        Narrow<uint64_t>(hashes, outputs[0], (first + now - reach_) * std::ssize(hashes));
      }
      Narrow<int64_t>(std::span(ids).last(reach_), outputs[1], sequence * reach_);
      Narrow<int64_t>(std::span(segments).last(reach_), outputs[2], sequence * reach_);
      for (int64_t i = CapturedTokens(inputs, At(kCaptureCounts), sequence, length, capacity_); i-- > 0;)
        Narrow<int64_t>(std::span(ids).subspan(i + 1, reach_), outputs[3], (sequence * capacity_ + i) * reach_);
    }
  }

 private:
  // Those of the ragged form. The other lacks kStarts and the last two.
  enum Input : uint8_t {
    kIds,
    kMultipliers,
    kSizes,
    kStarts,
    kPast,
    kOffsets,
    kEnd,
    kSegments,
    kPastSegments,
    kCaptureCounts
  };

  int At(Input input) const { return ragged_ ? input : input - 1; }

  // A sequence's past, and then its tokens, or zeros if those are absent. An absent past is `filler`, or else like the
  // first token.
  Ints History(const Inputs& inputs, int past, int tokens, int64_t sequence, int64_t first, int64_t length,
               std::optional<int64_t> filler) const {
    Ints history = ScratchVector<int64_t>(reach_ + length);
    if (inputs.has(tokens) && length > 0) Widen(inputs[tokens], first, std::span(history).last(length));
    std::fill_n(history.begin(), reach_, filler.value_or(length > 0 ? history[reach_] : 0));
    if (inputs.has(past) && inputs.has(tokens))
      Widen(inputs[past], sequence * reach_, std::span(history).first(reach_));
    return history;
  }

  bool ragged_;
  int64_t reach_;  // How many earlier tokens a hash depends on.
  int64_t heads_;
  int64_t padding_;
  int64_t capacity_;
  bool resets_;
};

}  // namespace

void RegisterNgramHashes(Registry& registry) {
  registry.Add({"NGramHashMapping", 1, {3, 7}, {1, 2}, kIndexTypes, Parse<NgramHashesOp>, kMicrosoftDomain});
  registry.Add({"VarlenNGramHashMapping", 1, {4, 10}, {1, 4}, kIndexTypes, Parse<NgramHashesOp>, kMicrosoftDomain});
}

}  // namespace ortlite
