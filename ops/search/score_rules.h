// What changes the scores of the next token before one is chosen: penalties, masks, and Whisper's timestamps.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ops/search/options.h"

namespace ortlite::search {

class ScoreRules {
 public:
  // Checks the request against the vocabulary. Both arguments outlive it.
  ScoreRules(const Options& options, const Request& request, int64_t vocabulary);

  // For a sequence of that entry. Any thread may call it.
  void Apply(int64_t entry, const Tokens& sequence, std::span<const float> given, std::span<float> scores) const;

 private:
  // What extra_decoding_ids has for the entry.
  std::span<const Token> ForcedTokens(int64_t entry) const;

  const Options& options_;
  const Request& request_;
  Tokens masked_;  // By vocab_mask.
};

}  // namespace ortlite::search
