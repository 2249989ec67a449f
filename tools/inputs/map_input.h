// Inputs that are maps, or sequences of maps. Several maps for an input that takes one make a run for each.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tools/inputs/feed.h"
#include "tools/inputs/options.h"

namespace ortlite::cli {

bool LooksLikeJson(std::string_view text);

// From an object, a list of objects, or an object on each line.
Feed ReadJsonMaps(std::string_view text, const ValueInfo& declared);

// Each row of a table is a map from the header's names to its cells. Where the model's vocabulary has "city=Paris", as
// scikit-learn's has for a category, Paris in the column city gives that key the value 1.
Feed ReadMapRows(std::string text, const ValueInfo& declared, const InputOptions& options);

// Its keys are the model's vocabulary, if it has one.
Value SeededMap(const ValueInfo& declared, const InputOptions& options, uint64_t seed);

}  // namespace ortlite::cli
