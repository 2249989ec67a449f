#include "ops/search/signature.h"

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <utility>

#include "core/error.h"
#include "core/tensor/dtype.h"

namespace ortlite::search {
namespace {

using NamedFeeds = std::initializer_list<std::pair<std::string_view, Feed>>;

std::optional<Feed> FeedNamed(const ValueInfo& input, NamedFeeds feeds) {
  for (const auto& [name, feed] : feeds) {
    if (input.name == name) return feed;
  }
  return std::nullopt;
}

Feed DecoderFeed(const ValueInfo& input, bool has_encoder) {
  const std::optional<Feed> of_model =
      has_encoder ? FeedNamed(input, {{"encoder_input_ids", Feed::kSource},
                                      {"encoder_attention_mask", Feed::kSourceMask},
                                      {"encoder_hidden_states", Feed::kHiddenStates}})
                  : FeedNamed(input, {{"position_ids", Feed::kPositions}, {"attention_mask", Feed::kMask}});
  const std::optional<Feed> of_buffers = FeedNamed(input, {{"past_sequence_length", Feed::kPastLength},
                                                           {"beam_width", Feed::kBeamWidth},
                                                           {"cache_indirection", Feed::kIndirection}});
  return of_model.value_or(of_buffers.value_or(Feed::kCache));
}

void CheckType(std::string_view graph, const ValueInfo& input, Feed feed) {
  if (input.dtype == DType::kUndefined || feed == Feed::kSource) return;
  const bool floats = feed == Feed::kCache || feed == Feed::kHiddenStates;
  if (feed == Feed::kCache && !kFloatTypes.Has(input.dtype)) {
    Invalid("the input {} of {} is {}, so it is no cache, but a search feeds nothing else of that name",
            Quoted(input.name), graph, Name(input.dtype));
  }
  if (floats ? !kFloatTypes.Has(input.dtype) : input.dtype != DType::kInt32) {
    Invalid("the input {} of {} is {}, but must be {}", Quoted(input.name), graph, Name(input.dtype),
            floats ? "of floats" : "int32");
  }
}

std::optional<int64_t> DeclaredSize(const ValueInfo& value, int rank, int axis) {
  return value.shape && std::ssize(*value.shape) == rank ? (*value.shape)[axis].size : std::nullopt;
}

}  // namespace

DecoderSignature::DecoderSignature(const NodeDef& node, std::string_view attribute, bool has_encoder, bool scores)
    : name(attribute), graph(node.GetGraph(attribute)) {
  if (graph.inputs.empty() || graph.inputs[0].name != "input_ids")
    Invalid("the first input of {} must be named \"input_ids\"", name);
  for (const ValueInfo& input : graph.inputs) {
    feeds.push_back(feeds.empty() ? Feed::kTokens : DecoderFeed(input, has_encoder));
    CheckType(name, input, feeds.back());
  }
  first_cache = static_cast<int>(std::ranges::find(feeds, Feed::kCache) - feeds.begin());
  const int caches = static_cast<int>(std::ranges::count(feeds, Feed::kCache));
  if (caches == 0) Invalid("{} takes no past", name);
  if (std::count(feeds.begin() + first_cache, feeds.begin() + first_cache + caches, Feed::kCache) != caches)
    Invalid("the pasts of {} must follow each other", name);
  if (has_encoder && caches % 4 != 0)
    Invalid("{} takes {} pasts, but needs four for each layer: keys and values, self and cross", name, caches);
  self_caches = has_encoder ? caches / 2 : caches;
  cross_caches = caches - self_caches;
  if (const int outputs = 1 + self_caches + (scores ? caches / 4 : 0); std::ssize(graph.outputs) != outputs) {
    Invalid("{} has {} outputs, but needs {}: the logits, {} presents{}", name, graph.outputs.size(), outputs,
            self_caches, scores ? " and each layer's cross attention scores" : "");
  }
  if (graph.outputs[0].name != "logits")
    Invalid("the first output of {} must be named \"logits\", not {}", name, Quoted(graph.outputs[0].name));
  if (Takes(Feed::kIndirection) && !Takes(Feed::kPastLength))
    Invalid("{} takes cache_indirection, which needs past_sequence_length", name);
  takes_whole_sequence = has_encoder && graph.inputs[0].shape && DeclaredSize(graph.inputs[0], 2, 1) != 1;
}

bool DecoderSignature::Takes(Feed feed) const { return std::ranges::count(feeds, feed) > 0; }

EncoderSignature::EncoderSignature(const NodeDef& node, const DecoderSignature& decoder)
    : graph(node.GetGraph("encoder")), reads_prompt(!graph.outputs.empty() && graph.outputs[0].name == "logits") {
  if (graph.inputs.empty()) Invalid("encoder has no input");
  for (const ValueInfo& input : graph.inputs) {
    const std::optional<Feed> feed =
        feeds.empty()
            ? Feed::kSource
            : FeedNamed(input, {{"encoder_attention_mask", Feed::kSourceMask}, {"decoder_input_ids", Feed::kTokens}});
    if (!feed) {
      Invalid(R"(the input {} of encoder must be named "encoder_attention_mask" or "decoder_input_ids")",
              Quoted(input.name));
    }
    CheckType("encoder", input, *feed);
    feeds.push_back(*feed);
  }
  if (reads_prompt != (std::ranges::count(feeds, Feed::kTokens) > 0))
    Invalid(R"(encoder must have both the input "decoder_input_ids" and a first output "logits", or neither)");
  const int outputs = decoder.cross_caches + (reads_prompt ? 2 + decoder.self_caches : 0);
  if (std::ssize(graph.outputs) != outputs) {
    Invalid("encoder has {} outputs, but needs {} for a decoder of {} layers", graph.outputs.size(), outputs,
            decoder.self_caches / 2);
  }
  if (!reads_prompt && decoder.Takes(Feed::kHiddenStates))
    Invalid("decoder takes encoder_hidden_states, but encoder gives only keys and values");
}

TensorType CacheType(const DecoderSignature& decoder, int cache, int64_t rows, int64_t length, const Tensor& like) {
  const ValueInfo& past = decoder.graph.inputs[decoder.first_cache + cache];
  const ValueInfo& present = decoder.graph.outputs[1 + cache];
  const int rank = decoder.cross_caches > 0 ? 4 : 5;
  const auto size_of = [&](int axis) {
    for (const ValueInfo* declared : {&past, &present}) {
      if (const std::optional<int64_t> size = DeclaredSize(*declared, rank, axis)) return *size;
    }
    if (like.rank() == rank) return like.shape()[axis];
    Invalid("the input {} of {} must declare the shape [{}rows,heads,length,size] with a number for heads and size",
            Quoted(past.name), decoder.name, rank == 5 ? "2," : "");
  };
  TensorType type{past.dtype, {rows, size_of(rank - 3), length, size_of(rank - 1)}};
  if (rank == 5) type.shape.insert(type.shape.begin(), 2);
  if (type.dtype == DType::kUndefined) type.dtype = like.dtype();
  if (type.dtype == DType::kUndefined) Invalid("the input {} of {} has no type", Quoted(past.name), decoder.name);
  return type;
}

}  // namespace ortlite::search
