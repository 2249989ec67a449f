// WhisperBeamSearch's cross_qk: how each returned sequence attended to the sound, from which the times of words follow.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "ops/search/beams.h"
#include "ops/search/decoder.h"

namespace ortlite::search {

class CrossScores {
 public:
  // The arguments outlive it.
  CrossScores(const Request& request, FlowContext& context) : request_(request), context_(context) {}

  // After each Decoder::Continue, with its argument.
  void Record(const Decoder& decoder, std::span<const Continuation> continuations);

  // float32 [entries, returned, heads, recorded runs, frames], with zeros behind the end of a sequence.
  Tensor Gather(const Beams& beams) const;

 private:
  struct Run {
    Tensor scores;  // [rows, chosen heads, frames]
    std::vector<Continuation> continuations;
  };

  void ChooseHeads(int64_t layers, int64_t heads);

  const Request& request_;
  FlowContext& context_;
  Shape layer_shape_;                               // [rows, heads, 1, frames]
  std::vector<std::pair<int64_t, int64_t>> heads_;  // Each with its layer first.
  std::vector<Run> runs_;
};

}  // namespace ortlite::search
