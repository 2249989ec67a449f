// The attributes and inputs of the four searches, validated and in one form.
//
// An *entry* is one prompt of the batch. A *row* is one sequence that the decoder continues: an entry has one for each
// of its beams.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/graph/node_def.h"
#include "core/graph/op.h"
#include "ops/search/signature.h"

namespace ortlite::search {

using Token = int32_t;
using Tokens = std::vector<Token>;

enum class Kind : uint8_t { kBeams, kWhisperBeams, kGreedy, kSampling };
enum class ModelType : uint8_t { kDecoderOnly, kEncoderDecoder, kWhisper };

struct WhisperTokens {
  Token start_of_transcript = -1;
  Token translate = -1;
  Token transcribe = -1;
  Token start_of_lm = -1;
  Token no_speech = -1;
  Token no_timestamps = -1;
  Token first_timestamp = -1;  // All from here on are timestamps.
};

struct SamplingOptions {
  float temperature = 1;
  float presence_penalty = 0;
  float top_p = 1;
  float filter_value = 0;  // The score of the tokens outside the nucleus.
  int64_t least_kept = 1;
  bool custom = false;
};

// What the node fixes.
struct Options {
  Options(const NodeDef& node, Kind search);

  bool has_beams() const { return kind == Kind::kBeams || kind == Kind::kWhisperBeams; }

  Kind kind;
  ModelType model;
  DecoderSignature decoder;
  std::optional<DecoderSignature> first_decoder;
  std::optional<EncoderSignature> encoder;
  bool beams_share_cross_caches = false;  // Whether the decoder takes those with a row for each entry.

  Token end_token;
  Token pad_token;
  Token start_token;
  int64_t vocabulary;  // Positive if the logits may be padded beyond it.
  int64_t ngram_size;
  bool stops_early = false;
  WhisperTokens whisper;
  SamplingOptions sampling;

  bool gives_scores = false;
  bool gives_cross_scores = false;
  bool gives_no_speech = false;
};

// What a run asks for. Tensors are undefined where they are absent, and else int32 on the host.
struct Request {
  Request(const Options& options, const Inputs& inputs);

  int64_t entries() const { return prompts.shape()[0]; }
  int64_t prompt_length() const { return prompts.shape()[1]; }

  Tensor source;   // The encoder's tokens, or a sound's features of any type, wherever they lie.
  Tensor mask;     // [entries, length] of the source's tokens, or else of the prompts.
  Tensor prompts;  // [entries, length]: what each sequence starts with.
  int64_t max_length = 0;
  int64_t min_length = 0;
  int64_t beams = 1;
  int64_t returned = 1;
  float length_penalty = 1;
  float repetition_penalty = 1;
  float temperature = 1;
  bool timestamps = false;
  uint32_t seed = 0;
  DType score_type = DType::kFloat32;

  Tensor vocabulary_mask;  // [vocabulary]
  Tensor prefix_mask;      // [entries, vocabulary]
  Tensor presence_mask;    // [entries, vocabulary]
  Tensor forced_tokens;    // [entries, any]
  Tensor cross_heads;      // [any, 2]: a layer and a head.
};

}  // namespace ortlite::search
