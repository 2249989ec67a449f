#include "ops/search/options.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "core/system/allocator.h"

namespace ortlite::search {
namespace {

// In WhisperBeamSearch's order, of which BeamSearch has the first twelve.
enum Input : uint8_t {
  kInputIds,
  kMaxLength,
  kMinLength,
  kBeamCount,
  kReturned,
  kLengthPenalty,
  kRepetitionPenalty,
  kVocabularyMask,
  kPrefixMask,
  kAttentionMask,
  kDecoderIds,
  kProcessor,
  kCrossHeads,
  kForcedIds,
  kTemperature,
  kPresenceMask,
  kSeed,
};

Inputs InCommonOrder(const Inputs& inputs, const Options& options) {
  if (options.has_beams()) return inputs;
  constexpr std::array kOfSampling = {kInputIds,          kMaxLength,      kMinLength,
                                      kRepetitionPenalty, kVocabularyMask, kPrefixMask,
                                      kAttentionMask,     kPresenceMask,   kSeed};
  std::vector<const Tensor*> tensors(kSeed + 1);
  for (int index = 0; index < inputs.size(); ++index) {
    if (inputs.has(index)) tensors[kOfSampling[index]] = &inputs[index];
  }
  return Inputs(std::move(tensors));
}

ModelType ModelTypeOf(const NodeDef& node, Kind kind) {
  const int64_t least = kind == Kind::kWhisperBeams ? 2 : 0;
  const int64_t most = kind == Kind::kWhisperBeams || kind == Kind::kBeams ? 2 : 1;
  const int64_t type = node.GetInt("model_type", least);
  if (type < least || type > most) Invalid("model_type is {}, but must lie between {} and {}", type, least, most);
  return static_cast<ModelType>(type);
}

Token TokenOf(const NodeDef& node, std::string_view name, std::optional<int64_t> fallback = std::nullopt) {
  const int64_t token = node.GetInt(name, fallback);
  if (!std::in_range<Token>(token)) Invalid("{} is {}, which is no int32", name, token);
  return static_cast<Token>(token);
}

// Files from before these attributes rely on the order of Whisper's vocabularies, which is the same in all but the
// newest.
WhisperTokens WhisperTokensOf(const NodeDef& node, Kind kind, Token end, Token start) {
  const auto token = [&](std::string_view name, int64_t behind_end) {
    const int64_t usual = std::min<int64_t>(end + behind_end, std::numeric_limits<Token>::max());
    return kind == Kind::kWhisperBeams ? TokenOf(node, name, usual) : static_cast<Token>(usual);
  };
  return {.start_of_transcript = start,
          .translate = token("translate_token_id", 101),
          .transcribe = token("transcribe_token_id", 102),
          .start_of_lm = token("start_of_lm_token_id", 103),
          .no_speech = token("no_speech_token_id", 105),
          .no_timestamps = token("no_timestamps_token_id", 106),
          .first_timestamp = token("beginning_timestamp_token_id", 107)};
}

float Positive(double value, std::string_view name) {
  if (!(value > 0) || !std::isfinite(value)) Invalid("{} must be a positive number, not {}", name, value);
  return static_cast<float>(value);
}

SamplingOptions SamplingOptionsOf(const NodeDef& node) {
  SamplingOptions sampling{.temperature = node.GetFloat("temperature", 1),
                           .presence_penalty = node.GetFloat("presence_penalty", 0),
                           .top_p = node.GetFloat("top_p", 0),
                           .filter_value = node.GetFloat("filter_value", -1e20F),
                           .least_kept = std::max<int64_t>(node.GetInt("min_tokens_to_keep", 0), 1),
                           .custom = node.GetBool("custom", false)};
  // onnxruntime takes 0 for no temperature.
  sampling.temperature = sampling.temperature == 0 ? 1 : Positive(sampling.temperature, "temperature");
  if (!(sampling.top_p >= 0)) Invalid("top_p must not be negative, but is {}", sampling.top_p);
  return sampling;
}

Tensor Int32Tensor(const Inputs& inputs, int index, std::string_view name, int rank) {
  if (!inputs.has(index)) return {};
  const Tensor& tensor = inputs[index];
  if (tensor.dtype() != DType::kInt32 || tensor.rank() != rank)
    Invalid("{} is {}, but must be int32 of rank {}", name, ToString(TypeOf(tensor)), rank);
  return tensor;
}

Tensor ByEntry(const Inputs& inputs, int index, std::string_view name, int64_t entries) {
  Tensor tensor = Int32Tensor(inputs, index, name, 2);
  if (inputs.has(index) && tensor.shape()[0] != entries)
    Invalid("{} has the shape {}, but the batch has {} entries", name, ToString(tensor.shape()), entries);
  return tensor;
}

// An encoder's last token may be the pad token and yet count, so there only those on the left are padding.
Tensor MaskOfPadding(const Tensor& tokens, Token pad, bool only_leading) {
  Tensor mask(DType::kInt32, tokens.shape());
  const std::span<const Token> from = tokens.values<Token>();
  const std::span<int32_t> to = mask.values<int32_t>();
  for (int64_t index = 0; index < tokens.size(); ++index) {
    const bool follows_token = index % tokens.shape()[1] > 0 && to[index - 1] != 0;
    to[index] = from[index] != pad || (only_leading && follows_token) ? 1 : 0;
  }
  return mask;
}

// Fills the source, the mask and the prompts.
void ReadSequences(const Options& options, const Inputs& inputs, Request& request) {
  const bool of_sound = options.model == ModelType::kWhisper;
  const Tensor first =
      of_sound ? inputs.Ranked(kInputIds, "input_features", 3) : Int32Tensor(inputs, kInputIds, "input_ids", 2);
  if (first.size() == 0) Invalid("the first input is empty: it has the shape {}", ToString(first.shape()));
  const int64_t entries = first.shape()[0];
  request.mask = ByEntry(inputs, kAttentionMask, "attention_mask", entries);
  if (!of_sound && !inputs.has(kAttentionMask))
    request.mask = MaskOfPadding(first, options.pad_token, options.encoder.has_value());
  if (!of_sound && request.mask.shape() != first.shape()) {
    Invalid("attention_mask has the shape {}, but input_ids has {}", ToString(request.mask.shape()),
            ToString(first.shape()));
  }
  if (!options.encoder) {
    request.prompts = first;
    return;
  }
  request.source = first;
  request.prompts = ByEntry(inputs, kDecoderIds, "decoder_input_ids", entries);
  if (inputs.has(kDecoderIds)) {
    if (request.prompts.size() == 0) Invalid("decoder_input_ids is empty");
    return;
  }
  request.prompts = Tensor(DType::kInt32, {entries, 1});
  std::ranges::fill(request.prompts.values<Token>(), options.start_token);
}

void CheckAgainstModel(const NodeDef& node, const Options& options) {
  const bool has_prompts = options.has_beams() && node.HasInput(kDecoderIds);
  if (!options.encoder) {
    if (node.Has("encoder")) Invalid("it has an encoder, but model_type 0 is for a decoder alone");
    if (has_prompts) Invalid("it has decoder_input_ids, but with model_type 0 the prompt is input_ids");
    const DecoderSignature& decoder = options.decoder;
    const DecoderSignature& first = options.first_decoder ? *options.first_decoder : decoder;
    if (first.self_caches != decoder.self_caches || first.Takes(Feed::kPastLength) != decoder.Takes(Feed::kPastLength))
      Invalid("init_decoder and decoder must have the same caches, and past_sequence_length in both or neither");
    return;
  }
  if (node.Has("init_decoder")) Invalid("init_decoder is for model_type 0 only");
  if (options.start_token < 0 && !has_prompts) Invalid("it needs decoder_start_token_id or decoder_input_ids");
  const bool takes_mask =
      options.decoder.Takes(Feed::kSourceMask) || std::ranges::count(options.encoder->feeds, Feed::kSourceMask) > 0;
  if (options.model == ModelType::kWhisper && takes_mask && !node.HasInput(kAttentionMask))
    Invalid("a subgraph takes encoder_attention_mask, which for a sound needs the input attention_mask");
}

}  // namespace

Options::Options(const NodeDef& node, Kind search)
    : kind(search),
      model(ModelTypeOf(node, kind)),
      decoder(node, "decoder", model != ModelType::kDecoderOnly,
              kind == Kind::kWhisperBeams && node.GetBool("decoder_output_cross_qk", false)),
      end_token(TokenOf(node, "eos_token_id")),
      pad_token(TokenOf(node, "pad_token_id")),
      start_token(TokenOf(node, "decoder_start_token_id", -1)),
      vocabulary(node.GetInt("vocab_size", -1)),
      ngram_size(node.GetInt("no_repeat_ngram_size", 0)) {
  constexpr std::array kRequired = {std::pair(kInputIds, "input_ids"), std::pair(kMaxLength, "max_length"),
                                    std::pair(kBeamCount, "num_beams"), std::pair(kReturned, "num_return_sequences")};
  for (const auto& [input, name] : std::span(kRequired).first(has_beams() ? 4 : 2)) {
    if (!node.HasInput(input)) Invalid("the input {} is required, but its name is empty", name);
  }
  if (ngram_size < 0) Invalid("no_repeat_ngram_size is negative: {}", ngram_size);
  if (model != ModelType::kDecoderOnly) {
    encoder.emplace(node, decoder);
  } else if (node.Has("init_decoder")) {
    first_decoder.emplace(node, "init_decoder", false, false);
  }
  CheckAgainstModel(node, *this);
  if (model == ModelType::kWhisper) whisper = WhisperTokensOf(node, kind, end_token, start_token);
  if (kind == Kind::kSampling) sampling = SamplingOptionsOf(node);
  if (!has_beams()) return;
  stops_early = node.GetBool("early_stopping", false);
  gives_scores = node.HasOutput(2);
  gives_cross_scores = node.HasOutput(3);
  gives_no_speech = node.HasOutput(4);
  if (gives_cross_scores && !node.GetBool("decoder_output_cross_qk", false))
    Invalid("the output cross_qk needs decoder_output_cross_qk");
}

Request::Request(const Options& options, const Inputs& given) {
  const Inputs inputs = InCommonOrder(given, options);
  const auto integer = [&](Input input, std::string_view name, int64_t fallback) {
    return inputs.has(input) ? inputs.Int(input, name) : fallback;
  };
  const auto real = [&](Input input, std::string_view name, double fallback) {
    if (!inputs.has(input)) return fallback;
    score_type = inputs.Typed(input, name, kFloatTypes).dtype();
    return inputs.Real(input, name);
  };
  ReadSequences(options, inputs, *this);

  max_length = inputs.Int(kMaxLength, "max_length");
  if (max_length <= prompt_length())
    Invalid("max_length is {}, which leaves no room behind a prompt of {} tokens", max_length, prompt_length());
  min_length = integer(kMinLength, "min_length", 0);
  beams = integer(kBeamCount, "num_beams", 1);
  if (beams < 1) Invalid("num_beams must be positive, not {}", beams);
  returned = integer(kReturned, "num_return_sequences", 1);
  if (returned < 1 || returned > beams)
    Invalid("num_return_sequences is {}, but must lie between 1 and num_beams, which is {}", returned, beams);
  // Each beam's tokens may be held while it runs, when it has ended, and in the result, and it has some bookkeeping.
  constexpr int64_t kBookkeepingTokens = 16;
  RequireRoom(CheckedMultiply(CheckedMultiply(entries(), beams), CheckedAdd(max_length, kBookkeepingTokens)),
              3 * sizeof(Token));

  temperature = Positive(real(kTemperature, "temperature", options.sampling.temperature), "temperature");
  repetition_penalty = Positive(real(kRepetitionPenalty, "repetition_penalty", 1), "repetition_penalty");
  const double exponent = real(kLengthPenalty, "length_penalty", 1);
  if (!std::isfinite(exponent)) Invalid("length_penalty must be finite, not {}", exponent);
  length_penalty = static_cast<float>(exponent);

  const int64_t processor = integer(kProcessor, "logits_processor", 0);
  if (processor < 0) Invalid("logits_processor is negative: {}", processor);
  timestamps = processor == 1 && options.model == ModelType::kWhisper;
  const int64_t chosen_seed = integer(kSeed, "seed", 0);
  if (chosen_seed < 0) Invalid("seed is negative: {}", chosen_seed);
  seed = static_cast<uint32_t>(chosen_seed);

  vocabulary_mask = Int32Tensor(inputs, kVocabularyMask, "vocab_mask", 1);
  prefix_mask = ByEntry(inputs, kPrefixMask, "prefix_vocab_mask", entries());
  presence_mask = ByEntry(inputs, kPresenceMask, "presence_mask", entries());
  forced_tokens = ByEntry(inputs, kForcedIds, "extra_decoding_ids", entries());
  cross_heads = Int32Tensor(inputs, kCrossHeads, "cross_qk_layer_head", 2);
}

}  // namespace ortlite::search
