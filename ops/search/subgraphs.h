// What a search changes in its subgraphs when the model is loaded.
#pragma once

#include "core/graph/graph.h"
#include "ops/search/options.h"

namespace ortlite::search {

// Turns the first output from logits [rows, tokens, padded vocabulary] into float32 scores [rows, vocabulary] of the
// next token: the logits of the last one, and for beams their LogSoftmax.
void AppendNextTokenScores(const Options& options, Graph& graph);

// Lets the decoder take its cross caches with one row for all beams of an entry, which are then read once for them all.
// Returns false and changes nothing unless only fused attentions read them.
bool ShareCrossCaches(const DecoderSignature& decoder, Graph& graph);

}  // namespace ortlite::search
