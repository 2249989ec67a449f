// Looking through a vocabulary's scores for the few that matter.
#pragma once

#include <cstdint>
#include <span>

namespace ortlite::search {

// The first token from `begin` on whose score exceeds `bound`, or else the number of scores. Throws at a NaN.
int64_t NextAbove(std::span<const float> scores, int64_t begin, float bound);

// The first of those with the highest score.
int64_t BestToken(std::span<const float> scores);

// Throws if the score is NaN, which no comparison can rank.
float Rankable(std::span<const float> scores, int64_t token);

}  // namespace ortlite::search
