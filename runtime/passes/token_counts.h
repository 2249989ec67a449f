#pragma once

#include "core/graph/graph.h"

namespace ortlite {

// Joins each Tokenizer with the Flatten and the TfIdfVectorizer that alone read it (ops/text/token_counts.h). Otherwise
// every length of a text would end a segment, and need a plan of its own.
Graph WithTokensCountedAtOnce(Graph graph);

}  // namespace ortlite
