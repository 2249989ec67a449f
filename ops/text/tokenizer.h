// How com.microsoft's Tokenizer gets its regular expressions, which only the optional library ortlite_extras has.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace ortlite {

// The longest of the leftmost matches in `text` that start at `from` or later.
using Searcher = std::function<std::optional<std::string_view>(std::string_view text, size_t from)>;

// Call it before any model is loaded.
void SetSearchCompiler(Searcher (*compile)(const std::string& pattern));

}  // namespace ortlite
