// PagedAttention: a ragged batch whose sequences keep their keys and values in pages of one shared cache.
// The lengths and the table of pages are read while planning, and each sequence gets an AttentionOp of its own.
#include <algorithm>
#include <string>

#include "core/system/scratch.h"
#include "core/tensor/convert.h"
#include "ops/contrib/formulas.h"
#include "ops/contrib/projections.h"
#include "ops/contrib/ragged.h"
#include "ops/refuse.h"
#include "ops/registry.h"
#include "ops/require_shape.h"
#include "ops/transformer/heads.h"

namespace ortlite {
namespace {

enum Input : uint8_t {
  kQuery,
  kKeyCache = 3,  // [pages, page size, key heads, head size]. A slot is a place along the first two.
  kValueCache,
  kStarts,
  kPastLengths,
  kPages,  // [batch, the most pages of a sequence]
  kCosines,
  kSines,
  kSlots,  // Where each new token is stored, or -1 for nowhere. By default, at its position in its sequence.
  kSinks,
  kQueryNorm,
  kKeyNorm,
  kKeyScale,
  kValueScale,  // One more follows, with bounds on the lengths that only help to size a GPU's launch.
};

struct Paging {
  Paging(const Inputs& inputs, int64_t tokens) {
    const int64_t batch = SequenceCount(inputs, kStarts, "cumulative_sequence_length");
    starts = SequenceStarts(inputs[kStarts], tokens);
    const Ints pasts = inputs.Ints(kPastLengths, "past_seqlens");
    RequireShape(inputs, kPastLengths, "past_seqlens", {batch});
    const int64_t most_pages = inputs.Ranked(kPages, "block_table", 2).shape()[1];
    RequireShape(inputs, kPages, "block_table", {batch, most_pages});
    const Ints table = Widen<int64_t>(inputs.Typed(kPages, "block_table", kIndexTypes));
    const int64_t pages = inputs[kKeyCache].shape()[0];
    const int64_t page_size = inputs[kKeyCache].shape()[1];
    for (int64_t sequence = 0; sequence < batch; ++sequence) {
      const int64_t past = pasts[sequence];
      const int64_t fresh = starts[sequence + 1] - starts[sequence];
      if (past < 0 || past > CheckedMultiply(most_pages, page_size) - fresh)
        Invalid("a past of {} and {} new tokens do not fit {} pages of {}", past, fresh, most_pages, page_size);
      Ints& own = slots.emplace_back(ScratchVector<int64_t>(fresh > 0 ? past + fresh : 0));
      for (int64_t position = 0; position < std::ssize(own); ++position) {
        const int64_t page = table[sequence * most_pages + position / page_size];
        if (page < 0 || page >= pages) Invalid("block_table holds {}, but there are {} pages", page, pages);
        own[position] = page * page_size + position % page_size;
        if (position < past) continue;
        positions.push_back(position);
        written.push_back(own[position]);
      }
    }
    RequireShape(inputs, kSlots, "slot_mapping", {tokens});
    if (inputs.has(kSlots)) written = inputs.Ints(kSlots, "slot_mapping");
    for (int64_t token = 0; token < tokens; ++token) {
      if (written[token] >= 0) stored.push_back(token);
    }
    std::erase_if(written, [](int64_t slot) { return slot < 0; });
  }

  Ints starts;
  std::vector<Ints> slots;  // Those of each sequence, by position.
  Ints positions;           // Of each new token.
  Ints stored;              // The new tokens that enter the cache,
  Ints written;             // and their slots.
};

class PagedAttentionOp final : public CompositeOp {
 public:
  explicit PagedAttentionOp(NodeDef& node)
      : query_heads_(node.GetInt("num_heads")),
        key_heads_(node.GetInt("kv_num_heads")),
        epsilon_(node.GetFloat("qk_norm_epsilon", 1e-6F)),
        rotary_(node.GetBool("do_rotary", false)),
        interleaved_(node.GetBool("rotary_interleaved", false)) {
    // Latent and quantized caches.
    RefuseFlag(node, "rotary_offset");
    RefuseFlag(node, "v_head_size");
    RefuseInput(node, kKeyScale, "k_scale");
    RefuseInput(node, kValueScale, "v_scale");
    const auto require = [&](std::string_view name, std::string_view plain) {
      const std::string given = node.GetString(name, plain);
      if (given != plain) Unsupported("{}={} is not supported", name, Quoted(given));
    };
    require("kv_cache_layout", "SEPARATE");
    require("k_quant_type", "NONE");
    require("v_quant_type", "NONE");
    node.Ignore({"k_cache_dtype", "v_cache_dtype"});  // For a cache of floats they repeat its type.

    AttentionOp& op = options_.op;
    op.alignment = AttentionOp::Alignment::kLastValid;
    op.softcap = node.GetFloat("softcap", 0);
    if (node.GetBool("is_causal", true)) op.right_window = 0;
    // It counts the query's own key.
    if (const int64_t window = node.GetInt("local_window_size", -1); window > 0)
      op.left_window = std::min(window - 1, AttentionOp::kOpen);
    if (const float scale = node.GetFloat("scale", 0); scale != 0) options_.scale = scale;
  }

  bool ReadsValue(int input) const override { return (input >= kStarts && input <= kPages) || input == kSlots; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    const int64_t tokens = tensors.Ranked(kQuery, "query", 2).shape()[0];
    std::vector<Wire> batched(3);
    for (int i = 0; i < 3; ++i) {
      if (inputs[i]) batched[i] = builder.Add("Unsqueeze", {inputs[i], builder.IntList({0})});
    }
    auto [query, key, value] = SplitGroupedHeads(builder, batched, query_heads_, key_heads_);
    const Shape& cache = tensors.Ranked(kKeyCache, "key_cache", 4).shape();
    for (const Input input : {kKeyCache, kValueCache}) {
      tensors.Typed(input, "each of key_cache and value_cache", {query.dtype()});
      RequireShape(tensors, input, "each of key_cache and value_cache",
                   {cache[0], cache[1], key_heads_, LastSize(key)});
    }
    RequireShape(tensors, kSinks, "head_sink", {query_heads_});
    const Paging paging(tensors, tokens);
    if (tokens == 0)
      return {builder.Reshape(query, {0, query_heads_ * LastSize(query)}), inputs[kKeyCache], inputs[kValueCache]};

    query = Prepared(builder, query, inputs[kQueryNorm], inputs, paging);
    const Wire keys =
        Stored(builder, inputs[kKeyCache], Prepared(builder, key, inputs[kKeyNorm], inputs, paging), paging);
    const Wire values = Stored(builder, inputs[kValueCache], value, paging);
    AttentionOptions options = options_;
    options.sinks = inputs[kSinks];
    std::vector<Wire> results;
    for (size_t sequence = 0; sequence < paging.slots.size(); ++sequence) {
      const Ints& slots = paging.slots[sequence];
      if (slots.empty()) continue;
      const Wire rows = builder.Reshape(builder.IntList(slots), {1, std::ssize(slots)});
      const auto own = [&](const Wire& all) {
        return builder.Transpose(builder.Add("Gather", {all, rows}), {0, 2, 1, 3});
      };
      const Wire own_keys = own(keys);
      const Wire own_values = own(values);
      const Wire own_queries = builder.Slice(query, 2, paging.starts[sequence], paging.starts[sequence + 1]);
      results.push_back(MergeHeads(builder, Attend(builder, own_queries, own_keys, own_values, options).output));
    }
    return {builder.Reshape(builder.Add("Concat", results, {{"axis", 1}}), {tokens, -1}), builder.Reshape(keys, cache),
            builder.Reshape(values, cache)};
  }

 private:
  // The queries or the keys, normalized and rotated.
  Wire Prepared(Builder& builder, Wire heads, const Wire& norm, const std::vector<Wire>& inputs,
                const Paging& paging) const {
    if (norm) heads = builder.Add("RMSNormalization", {heads, norm}, {{"epsilon", epsilon_}});
    if (!rotary_) return heads;
    const int64_t pairs = TensorInputs(inputs).Ranked(kCosines, "cos_cache", 2).shape()[1];
    const Wire positions = builder.Reshape(builder.IntList(paging.positions), {1, -1});
    return builder.Add("RotaryEmbedding", {heads, inputs[kCosines], inputs[kSines], positions},
                       {{"rotary_embedding_dim", CheckedMultiply(2, pairs)}, {"interleaved", interleaved_ ? 1 : 0}});
  }

  // The cache as [slots, key heads, head size], with the new tokens in it.
  static Wire Stored(Builder& builder, const Wire& cache, const Wire& heads, const Paging& paging) {
    const Shape& shape = cache.shape();
    const Wire tokens = builder.Reshape(builder.Transpose(heads, {0, 2, 1, 3}), {heads.shape()[2], shape[2], shape[3]});
    return builder.Add("ScatterND", {builder.Reshape(cache, {ElementCount(shape, 0, 2), shape[2], shape[3]}),
                                     builder.Reshape(builder.IntList(paging.written), {std::ssize(paging.written), 1}),
                                     builder.Add("Gather", {tokens, builder.IntList(paging.stored)})});
  }

  int64_t query_heads_;
  int64_t key_heads_;
  float epsilon_;
  bool rotary_;
  bool interleaved_;
  AttentionOptions options_;
};

}  // namespace

void RegisterPagedAttention(Registry& registry) {
  registry.Add({"PagedAttention", 1, {1, 17}, {1, 3}, kFloatTypes, Parse<PagedAttentionOp>, kMicrosoftDomain});
}

}  // namespace ortlite
