// A classifier that decides between each pair of its classes. Decisions are float32 [N, pairs], in the order
// (0,1) (0,2) ... (1,2) ..., and a positive one is for the first of its two classes.
#pragma once

#include <cstdint>

#include "core/graph/op.h"

namespace ortlite {

// The label that wins the most pairs, or the first of several.
OpPointer MakeMajorityVote(Tensor labels);

// The classes' probabilities. That of a pair's first class is 1 / (1 + exp(slope * decision + offset)), after Platt.
OpPointer MakePairwiseCoupling(int64_t classes, Tensor slopes, Tensor offsets);

}  // namespace ortlite
