#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/op.h"
#include "ops/text/searcher.h"

namespace ortlite {

// com.microsoft's Tokenizer.
class TokenizingOp : public DynamicOp {
 public:
  using Tokens = std::vector<std::string_view>;

  static void CheckShape(const Shape& texts);

  // Appends the text's tokens, between its marks if there are any.
  virtual void Tokenize(std::string_view text, Tokens& tokens) const = 0;

  // The length of every text in the result, given the most that Tokenize gave for one. If it is 0, the marks go too.
  virtual size_t PaddedLength(size_t most) const = 0;
  virtual std::string_view padding() const = 0;
};

// Gives it regular expressions, which only the optional library ortlite_extras has. Call it before any model is loaded.
void SetSearchCompiler(Searcher (*compile)(const std::string& pattern));

}  // namespace ortlite
