// Values that are typed on the command line: 0.5, true, [[1,2],[3,4]], ["a","b"].
#pragma once

#include <string_view>

#include "ortlite/tensor.h"

namespace ortlite::cli {

// Whether the text is one number or truth value, a bracketed list, or an object of JSON.
bool LooksLikeLiteral(std::string_view text);

// The result is bool, int64, uint64, float64 or string: the first that holds every element.
Tensor ParseLiteral(std::string_view text);

}  // namespace ortlite::cli
