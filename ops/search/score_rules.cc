#include "ops/search/score_rules.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/search/ngrams.h"
#include "ops/search/scanning.h"

namespace ortlite::search {
namespace {

// It is finite, as in onnxruntime, so that a search goes on where all tokens are banned.
constexpr float kBanned = std::numeric_limits<float>::lowest();

// The tokens [begin, end), as far as the vocabulary has them.
void Ban(std::span<float> scores, int64_t begin, int64_t end) {
  end = std::min<int64_t>(end, std::ssize(scores));
  for (int64_t token = std::max<int64_t>(begin, 0); token < end; ++token) scores[token] = kBanned;
}

void Ban(std::span<float> scores, int64_t token) { Ban(scores, token, token + 1); }

std::span<const int32_t> RowOf(const Tensor& matrix, int64_t row) {
  if (matrix.size() == 0) return {};
  return matrix.values<int32_t>().subspan(row * matrix.shape()[1], matrix.shape()[1]);
}

bool TimestampsOutweighText(std::span<const float> text, std::span<const float> timestamps) {
  const float best = std::ranges::max(timestamps);
  if (!(best > kBanned)) return false;
  float sum = 0;
  for (const float score : timestamps) sum += std::exp(score - best);
  return std::log(sum) + best > text[BestToken(text)];
}

// A transcript is <start> text <end><start> text <end> ..., in timestamps that never go back.
void ApplyTimestampRules(const WhisperTokens& special, Token end_token, const Tokens& sequence,
                         std::span<float> scores) {
  constexpr int64_t kLatestFirstTimestamp = 50;  // One second.
  const int64_t first = special.first_timestamp;
  const int64_t vocabulary = std::ssize(scores);
  const auto is_timestamp = [&](Token token) { return token >= first; };
  // Whether a token has followed the first timestamp.
  const bool has_begun = std::any_of(sequence.begin(), sequence.end() - 1, is_timestamp);
  Ban(scores, special.no_timestamps);
  Ban(scores, special.start_of_lm);
  if (has_begun) {
    for (const Token token : {special.start_of_transcript, special.translate, special.transcribe}) Ban(scores, token);
  } else {
    Ban(scores, first + kLatestFirstTimestamp + 1, vocabulary);
  }
  const bool ends_text = is_timestamp(sequence.back()) && has_begun && !is_timestamp(sequence.end()[-2]);
  if (ends_text) {
    Ban(scores, 0, end_token);
  } else if (is_timestamp(sequence.back())) {
    Ban(scores, first, vocabulary);
  }
  // A text may start when the last one ended, but must itself take some time.
  const auto latest = std::find_if(sequence.rbegin(), sequence.rend(), is_timestamp);
  if (latest != sequence.rend()) Ban(scores, first, int64_t{*latest} + (ends_text ? 0 : 1));
  if (TimestampsOutweighText(scores.first(first), scores.subspan(first))) Ban(scores, 0, first);
}

}  // namespace

ScoreRules::ScoreRules(const Options& options, const Request& request, int64_t vocabulary)
    : options_(options), request_(request) {
  const auto check_width = [&](const Tensor& mask, std::string_view name) {
    if (mask.rank() > 0 && mask.shape().back() != vocabulary)
      Invalid("{} has the shape {}, but the vocabulary has {} tokens", name, ToString(mask.shape()), vocabulary);
  };
  check_width(request.vocabulary_mask, "vocab_mask");
  check_width(request.prefix_mask, "prefix_vocab_mask");
  check_width(request.presence_mask, "presence_mask");
  const auto check_token = [&](Token token, Token least, std::string_view name) {
    if (token < least || token >= vocabulary)
      Invalid("{} is {}, but must lie between {} and {}", name, token, least, vocabulary - 1);
  };
  if (request.timestamps) check_token(options.whisper.first_timestamp, 1, "beginning_timestamp_token_id");
  if (options.gives_no_speech) check_token(options.whisper.no_speech, 0, "no_speech_token_id");
  for (int64_t entry = 0; entry < request.entries(); ++entry) {
    for (const Token token : ForcedTokens(entry)) check_token(token, 0, "a token of extra_decoding_ids");
  }
  if (request.vocabulary_mask.size() == 0) return;
  const std::span<const int32_t> allowed = request.vocabulary_mask.values<int32_t>();
  for (Token token = 0; token < vocabulary; ++token) {
    if (allowed[token] == 0) masked_.push_back(token);
  }
}

std::span<const Token> ScoreRules::ForcedTokens(int64_t entry) const {
  const std::span<const Token> tokens = RowOf(request_.forced_tokens, entry);
  return {tokens.begin(), std::ranges::find_if(tokens, [](Token token) { return token < 0; })};
}

// The order is onnxruntime's, and matters.
void ScoreRules::Apply(int64_t entry, const Tokens& sequence, std::span<const float> given,
                       std::span<float> scores) const {
  const int64_t step = std::ssize(sequence) - request_.prompt_length();
  const std::span<const Token> forced = ForcedTokens(entry);
  if (step < std::ssize(forced)) {
    std::ranges::fill(scores, kBanned);
    scores[forced[step]] = 0;
    return;
  }
  std::copy_n(given.data(), given.size(), scores.data());
  if (const float penalty = request_.repetition_penalty; penalty != 1) {
    for (const Token token : sequence) {
      if (token < 0 || token >= std::ssize(scores)) continue;
      scores[token] = given[token] < 0 ? given[token] * penalty : given[token] / penalty;
    }
  }
  if (options_.ngram_size > 0)
    ForEachRepeatingToken(std::span(sequence), options_.ngram_size, [&](Token token) { Ban(scores, token); });
  for (const Token token : masked_) scores[token] = kBanned;
  if (step == std::ssize(forced)) {
    const std::span<const int32_t> allowed = RowOf(request_.prefix_mask, entry);
    for (size_t token = 0; token < allowed.size(); ++token) {
      if (allowed[token] == 0) scores[token] = kBanned;
    }
  }
  if (std::ssize(sequence) < request_.min_length) Ban(scores, options_.end_token);
  if (const float temperature = request_.temperature; temperature != 1) {
    for (float& score : scores) score /= temperature;
  }
  const std::span<const int32_t> present = RowOf(request_.presence_mask, entry);
  for (size_t token = 0; token < present.size(); ++token)
    scores[token] -= static_cast<float>(present[token]) * options_.sampling.presence_penalty;
  if (request_.timestamps) ApplyTimestampRules(options_.whisper, options_.end_token, sequence, scores);
}

}  // namespace ortlite::search
