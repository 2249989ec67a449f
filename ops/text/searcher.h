#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string_view>

namespace ortlite {

// The longest of a pattern's leftmost matches in `text` that start at `from` or later.
using Searcher = std::function<std::optional<std::string_view>(std::string_view text, size_t from)>;

}  // namespace ortlite
