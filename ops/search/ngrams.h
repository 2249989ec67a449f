#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "core/system/interruption.h"

namespace ortlite::search {

// Calls `visit` with each token that would repeat an n-gram of `tokens` if it came next. `size` is n, and positive.
template <typename Token, typename Visit>
void ForEachRepeatingToken(std::span<const Token> tokens, int64_t size, const Visit& visit) {
  if (size > std::ssize(tokens)) return;
  const std::span<const Token> begun = tokens.last(size - 1);
  for (int64_t start = 0; start <= std::ssize(tokens) - size; ++start) {
    const int64_t equal = std::ranges::mismatch(begun, tokens.subspan(start)).in1 - begun.begin();
    if (equal > 0) CountWork(equal);
    if (equal == size - 1) visit(tokens[start + size - 1]);
  }
}

}  // namespace ortlite::search
