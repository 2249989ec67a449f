#pragma once

#include <memory>

#include "ops/text/tfidf.h"
#include "ops/text/tokenizer.h"

namespace ortlite {

// Tokenizer, Flatten at axis 1 and TfIdfVectorizer as one operator. It makes no string of a token, and the shape of its
// result does not depend on the texts. The pool must hold strings.
OpPointer MakeTokenCounts(std::shared_ptr<const TokenizingOp> tokenizer,
                          std::shared_ptr<const NgramCountingOp> counter);

}  // namespace ortlite
