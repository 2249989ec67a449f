// What a search feeds its subgraphs and gets from them. Inputs are known by their names, and caches by their order.
//
//   Decoder only      input_ids position_ids attention_mask past...  ->  logits present...
//   With an encoder   input_ids [encoder_input_ids] [encoder_attention_mask] [encoder_hidden_states] self... cross...
//                       ->  logits self... [cross scores...]
//   The encoder       source [encoder_attention_mask] decoder_input_ids  ->  logits hidden states self... cross...
//   or                source [encoder_attention_mask]  ->  cross...
//
// A past of the first kind stacks keys on values, [2, rows, heads, length, size]. The others come in pairs for each
// layer, each [rows, heads, length, size]. With a last input past_sequence_length, which beam_width and
// cache_indirection may follow, a self cache is a buffer whose length is max_length.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/graph/node_def.h"

namespace ortlite::search {

enum class Feed : uint8_t {
  kTokens,
  kPositions,
  kMask,
  kSource,
  kSourceMask,
  kHiddenStates,
  kCache,
  kPastLength,
  kBeamWidth,
  kIndirection,
};

struct DecoderSignature {
  // `name` is the attribute, and a literal. With `scores`, each layer also gives those of its cross attention.
  DecoderSignature(const NodeDef& node, std::string_view name, bool has_encoder, bool scores);

  bool Takes(Feed feed) const;

  std::string_view name;
  SubgraphInfo graph;
  std::vector<Feed> feeds;  // For each input.
  int first_cache = 0;      // Among the inputs.
  int self_caches = 0;
  int cross_caches = 0;
  bool takes_whole_sequence = false;  // In every run, and not only the new tokens.
};

struct EncoderSignature {
  EncoderSignature(const NodeDef& node, const DecoderSignature& decoder);

  SubgraphInfo graph;
  std::vector<Feed> feeds;
  bool reads_prompt = false;  // Whether it is the decoder's first run as well.
};

// The type of a self cache of `length` tokens in so many rows, by what the decoder declares. Where it leaves a type or
// size open, `like` has it, or else is undefined.
TensorType CacheType(const DecoderSignature& decoder, int cache, int64_t rows, int64_t length, const Tensor& like);

}  // namespace ortlite::search
