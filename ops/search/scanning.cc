#include "ops/search/scanning.h"

#include <cmath>

#include "core/error.h"

namespace ortlite::search {

int64_t NextAbove(std::span<const float> scores, int64_t begin, float bound) {
  constexpr int kBlock = 32;  // A loop of fixed length without an exit becomes vector code.
  const int64_t end = std::ssize(scores);
  for (; begin + kBlock <= end; begin += kBlock) {
    int below = 0;
    for (int lane = 0; lane < kBlock; ++lane) below += scores[begin + lane] <= bound ? 1 : 0;
    if (below < kBlock) break;
  }
  while (begin < end && Rankable(scores, begin) <= bound) ++begin;
  return begin;
}

int64_t BestToken(std::span<const float> scores) {
  int64_t best = 0;
  for (int64_t token = 0; token < std::ssize(scores); token = NextAbove(scores, token + 1, Rankable(scores, best)))
    best = token;
  return best;
}

float Rankable(std::span<const float> scores, int64_t token) {
  if (std::isnan(scores[token])) Invalid("the score of token {} is NaN, so no token is the best", token);
  return scores[token];
}

}  // namespace ortlite::search
